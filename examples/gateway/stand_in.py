"""A provider that needs no network: it always gives the same answer, and bills it."""

import asyncio
import json
import time
from collections.abc import AsyncIterator

import tokguard
from fastapi import Request, Response
from fastapi.responses import JSONResponse, StreamingResponse

ANSWER = "This is the stand-in provider. Start the gateway with --upstream to reach a real model."


async def complete(request: Request) -> Response:
    body = await request.json()
    head = {"id": "chatcmpl-stand-in", "created": int(time.time()), "model": body.get("model")}
    sent, made = tokguard.estimate(body).tokens, tokguard.count(ANSWER)
    usage = {"prompt_tokens": sent, "completion_tokens": made, "total_tokens": sent + made}

    def event(**fields: object) -> str:
        return f"data: {json.dumps({**head, 'object': 'chat.completion.chunk', **fields})}\n\n"

    async def events() -> AsyncIterator[str]:
        yield event(choices=[{"index": 0, "delta": {"role": "assistant"}}])
        for word in ANSWER.split():
            await asyncio.sleep(0.03)
            yield event(choices=[{"index": 0, "delta": {"content": word + " "}}])
        yield event(choices=[{"index": 0, "delta": {}, "finish_reason": "stop"}])
        if (body.get("stream_options") or {}).get("include_usage"):
            yield event(choices=[], usage=usage)
        yield "data: [DONE]\n\n"

    if body.get("stream"):
        return StreamingResponse(events(), media_type="text/event-stream")
    message = {"role": "assistant", "content": ANSWER}
    choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
    return JSONResponse({**head, "object": "chat.completion", "choices": choices, "usage": usage})
