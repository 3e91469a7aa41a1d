"""A guarded ASGI application, driven without a server so that every message can be chosen."""

import asyncio
import json
from types import SimpleNamespace

from provider_replies import CHAT, PATHS, Answer, dumps, request
from tokguard import Budget, Guard
from tokguard.asgi import GuardMiddleware

LIMIT = 1000


def replying(*chunks, status=200, headers=(), then=None):
    """An application that sends these chunks, and raises `then` in place of finishing."""

    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": status, "headers": list(headers)})
        for chunk in chunks:
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
        if then:
            raise then
        await send({"type": "http.response.body"})

    return app


class Gateway:
    """`reached` lists the scope and body of each request that got to the application."""

    def __init__(self, app=None, limit=LIMIT, **options):
        self.app = app or replying(dumps(Answer().body()))
        self.budget = Budget(limit, per=3600)
        self.reached, self.decisions = [], []
        defaults = {"guard": Guard(budget=self.budget), "on_decision": self.decisions.append}
        self.middleware = GuardMiddleware(self._app, **defaults | options)

    async def _app(self, scope, receive, send):
        self.reached.append((scope, (await receive())["body"]))
        await self.app(scope, receive, send)

    def spent(self, holder="default"):
        return self.budget.status(holder).used

    def post(self, body=None, path=PATHS[CHAT], headers=None, method="POST", complete=True):
        """`body` is a dict, bytes or a list of chunks. After it, the client is gone."""
        body = request() if body is None else body
        body = dumps(body) if isinstance(body, dict) else body
        chunks = body if isinstance(body, list) else [body]
        unread = [{"type": "http.request", "body": chunk, "more_body": True} for chunk in chunks]
        unread[-1]["more_body"] = not complete
        pairs = [(name.encode(), value.encode()) for name, value in (headers or {}).items()]
        scope = {"type": "http", "method": method, "path": path, "headers": pairs}
        sent = []

        async def receive():
            return unread.pop(0) if unread else {"type": "http.disconnect"}

        async def send(message):
            sent.append(message)

        asyncio.run(self.middleware(scope, receive, send))
        if not sent:
            return None
        chunks = [message.get("body", b"") for message in sent[1:]]
        return SimpleNamespace(
            status=sent[0]["status"],
            headers={name.decode(): value.decode() for name, value in sent[0]["headers"]},
            chunks=chunks,
            json=lambda: json.loads(b"".join(chunks)),
            unread=len(unread),
        )
