"""A chat page with a live context badge. Needs no key and no network, and listens on loopback."""

import argparse
import contextlib
import json
import sqlite3
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import tokguard
from chat import Chat
from store import Store
from tokguard import models

STATIC = Path(__file__).parent / "static"
FILES = {
    "/": ("index.html", "text/html"),
    "/chat.css": ("chat.css", "text/css"),
    "/chat.js": ("chat.js", "text/javascript"),
}
ACTIONS = {"meter", "open", "create", "send", "trim", "reply", "switch", "pick", "forget"}
MAX_BODY_BYTES = 16 * 2**20


class Server(ThreadingHTTPServer):
    def __init__(self, port: int, chat: Chat) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.chat = chat
        self.lock = threading.Lock()


class Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        if file := FILES.get(self.path.partition("?")[0]):
            name, kind = file
            self.respond(HTTPStatus.OK, kind, (STATIC / name).read_bytes())
        else:
            self.refuse(HTTPStatus.NOT_FOUND, "no such page")

    def do_POST(self) -> None:
        action = self.path.removeprefix("/api/")
        if action not in ACTIONS:
            self.refuse(HTTPStatus.NOT_FOUND, "no such action")
        elif not self.from_own_page():
            self.refuse(HTTPStatus.FORBIDDEN, "only the chat page may call this")
        else:
            try:
                answer = self.run(action)
            except (tokguard.TokguardError, ValueError, TypeError, sqlite3.Error) as error:
                self.refuse(HTTPStatus.BAD_REQUEST, str(error))
            else:
                self.respond(HTTPStatus.OK, "application/json", json.dumps(answer).encode())

    def from_own_page(self) -> bool:
        """Another site in the browser can reach loopback, but cannot send JSON to this host."""
        host = self.headers.get("Host", "").partition(":")[0]
        is_json = self.headers.get_content_type() == "application/json"
        return is_json and host in ("127.0.0.1", "localhost")

    def run(self, action: str) -> object:
        length = int(self.headers.get("Content-Length", 0))
        if not 0 <= length <= MAX_BODY_BYTES:
            raise ValueError(f"a request may be {MAX_BODY_BYTES:,} bytes at most")
        arguments = json.loads(self.rfile.read(length))
        chat = self.server.chat
        with self.server.lock, chat.store.db:  # a refused action leaves nothing behind
            return getattr(chat, action)(**arguments)

    def refuse(self, status: HTTPStatus, reason: str) -> None:
        self.respond(status, "text/plain", reason.encode(errors="replace"))

    def respond(self, status: HTTPStatus, kind: str, body: bytes) -> None:
        self.send_response_only(status)  # `send_response` would log every keystroke
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        with contextlib.suppress(ConnectionError):  # the page was closed or reloaded
            self.wfile.write(body)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000, help="0 picks a free one")
    parser.add_argument("--db", default="chat.db", help="the SQLite file (default: chat.db)")
    parser.add_argument("--model", action="append", default=[], help="one more for the picker")
    options = parser.parse_args()

    models.register("small-1k", like="gpt-4o", context_window=1000, max_output_tokens=40)
    models.register("local-no-window")
    names = ["gpt-4o", "claude-sonnet-4-5", "gemini-2.5-flash", "small-1k", "local-no-window"]
    for name in options.model:
        try:
            models.get(name)
        except tokguard.UnknownModelError:
            models.register(name)

    try:
        server = Server(options.port, Chat(Store(options.db), names + options.model))
    except sqlite3.Error as error:
        parser.error(f"cannot use {options.db}: {error}")
    except (OSError, OverflowError) as error:
        parser.error(f"cannot listen on port {options.port}: {error}")
    print(f"http://127.0.0.1:{server.server_port}/", flush=True)
    with server, contextlib.suppress(KeyboardInterrupt):
        server.serve_forever()


if __name__ == "__main__":
    main()
