"""Stands in for Slack's Web API on loopback, and prints what is posted.

Usage: python stand_in.py [PORT]

Every channel has one thread, 1700.1. As on Slack, a reply to any other is posted outside a thread.
"""

import itertools
import json
import sys
import threading
import urllib.parse
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

THREAD = "1700.1"


class Slack(ThreadingHTTPServer):
    def __init__(self, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.messages: list[dict[str, Any]] = []
        self.stamps = (f"1800.{number:06}" for number in itertools.count(1))
        self.lock = threading.Lock()
        # What goes wrong with the next posts to a channel: one of Slack's error codes, or, after
        # the message is posted, `drop` or `hang`.
        self.faults: defaultdict[str, list[str]] = defaultdict(list)
        # Whoever reads a channel waits at its barrier.
        self.barriers: dict[str, threading.Barrier] = {}

    def post(self, given: dict[str, Any]) -> dict[str, Any]:
        channel = given.get("channel", "C1")
        channel = {"#": "C", "U": "D"}.get(channel[0], channel[0]) + channel[1:].upper()
        with self.lock:
            message = {"ts": next(self.stamps), "text": given.get("text")}
            if given.get("thread_ts") == THREAD:
                message["thread_ts"] = THREAD
            self.messages.append(message | {"channel": channel})
        print(self.messages[-1], flush=True)
        return {"ok": True, "channel": channel, "ts": message["ts"], "message": message}


class Handler(BaseHTTPRequestHandler):
    server: Slack

    def do_POST(self) -> None:
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        is_json = body.startswith("{")
        given = json.loads(body) if is_json else dict(urllib.parse.parse_qsl(body or query))
        channel = given.get("channel", "")
        if path == "/conversations.replies":
            if barrier := self.server.barriers.get(channel):
                barrier.wait()
            return self.answer({"ok": True, "messages": [{"ts": given["ts"]}]})
        faults = self.server.faults[channel]
        fault = faults.pop(0) if faults else None
        if fault not in (None, "drop", "hang"):
            status = {"ratelimited": 429, "service_unavailable": 503}.get(fault or "", 200)
            return self.answer({"ok": False, "error": fault}, status)
        if path == "/chat.update":
            edited = {"channel": channel, "ts": given["ts"], "message": {"text": given["text"]}}
            return self.answer({"ok": True} | edited)
        posted = self.server.post(given)
        if fault == "hang":
            # Until the client gives up.
            self.rfile.read()
        elif not fault:
            self.answer(posted)

    do_GET = do_POST

    def answer(self, body: dict[str, Any], status: int = 200) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *args: Any) -> None:
        pass


if __name__ == "__main__":
    Slack(int(sys.argv[1]) if sys.argv[1:] else 19471).serve_forever()
