r"""A gateway for OpenAI's chat API that limits keys, teams and models by the rules in policy.py.

    pip install 'tokguard[prices]' fastapi uvicorn httpx2
    python examples/gateway/gateway.py

    curl -i localhost:8000/v1/chat/completions -H 'Authorization: Bearer sk-trial' \
      -d '{"model": "gpt-4o", "max_tokens": 50, "messages": [{"role": "user", "content": "Hi"}]}'
    curl localhost:8000/budget -H 'Authorization: Bearer sk-trial'

A stand-in answers unless --upstream names a provider, whose key is read from UPSTREAM_API_KEY.
"""

import argparse
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import asdict

import httpx2
import policy
import stand_in
import tokguard
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from tokguard.asgi import Decision, GuardMiddleware

Handler = Callable[[Request], Awaitable[Response]]

# A holder names a key without being its secret, so it is safe to log.
HOLDER_OF_KEY = {
    "sk-trial": {"key": "trial-1", "team": "trial"},
    "sk-team": {"key": "search-1", "team": "search"},
}

log = logging.getLogger("gateway")


def log_decision(decision: Decision) -> None:
    outcome = decision.error or decision.usage or "not charged"
    over = "".join(f"; over {name}" for name in decision.exceeded)
    log.info("%s %s: %s%s", decision.holder, decision.status_code, outcome, over)


def error(status: int, code: str, message: str) -> Response:
    return JSONResponse({"error": {"message": message, "code": code}}, status)


async def authenticate(request: Request, call_next: Handler) -> Response:
    key = request.headers.get("authorization", "").removeprefix("Bearer ")
    if key not in HOLDER_OF_KEY:
        return error(401, "invalid_api_key", "unknown API key")
    request.state.holder = HOLDER_OF_KEY[key]
    return await call_next(request)


def forward_to(upstream: str, key: str) -> Handler:
    headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
    client = httpx2.AsyncClient(base_url=upstream, headers=headers, timeout=600)

    async def relay(reply: httpx2.Response) -> AsyncIterator[bytes]:
        try:
            async for chunk in reply.aiter_bytes():
                yield chunk
        finally:
            await reply.aclose()

    async def forward(request: Request) -> Response:
        outgoing = client.build_request("POST", "chat/completions", content=await request.body())
        try:
            reply = await client.send(outgoing, stream=True)
        except httpx2.TransportError:
            return error(502, "bad_gateway", "the provider did not answer")
        media_type = reply.headers.get("content-type")
        return StreamingResponse(relay(reply), reply.status_code, media_type=media_type)

    return forward


def create_app(provider: Handler, budgets: list[tokguard.Budget]) -> FastAPI:
    app = FastAPI()
    app.post("/v1/chat/completions")(provider)

    @app.get("/budget")
    async def status(request: Request, model: str = "gpt-4o") -> object:
        holder = {**request.state.holder, "model": model}
        return {budget.name: asdict(await budget.astatus(holder)) for budget in budgets}

    app.add_middleware(
        GuardMiddleware,
        guard=policy.guard(budgets),
        holder=lambda scope: scope["state"]["holder"],
        on_decision=log_decision,
        include_usage=True,
    )
    app.middleware("http")(authenticate)  # added last, so it runs first
    return app


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--upstream", metavar="URL", help="the provider's base URL, up to /v1")
    parser.add_argument("--redis", metavar="URL", help="share the budgets with other gateways")
    options = parser.parse_args()

    provider: Handler = stand_in.complete
    if options.upstream:
        key = os.environ.get("UPSTREAM_API_KEY") or parser.error("set UPSTREAM_API_KEY")
        provider = forward_to(options.upstream, key)
    store = tokguard.redis.RedisStore(options.redis) if options.redis else None

    logging.basicConfig(level=logging.INFO, format="%(message)s")
    uvicorn.run(create_app(provider, policy.budgets(store)), port=options.port, access_log=False)


if __name__ == "__main__":
    main()
