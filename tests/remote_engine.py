"""A stand-in for servers that cannot run here, and for replies that a test must dictate."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def says(text, finish_reason="stop"):
    return 200, {"choices": [{"message": {"content": text}, "finish_reason": finish_reason}]}


class Engine(ThreadingHTTPServer):
    """Gives its `replies` in turn, and then the last one again.

    A reply is a status, a body and perhaps headers. `models` replaces the reply to `/models`.
    """

    owned_by, request_queue_size = "other", 256
    base, models = "/v1", None

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.url, self.replies, self.requests = f"http://127.0.0.1:{self.server_port}", [], []
        self.visits = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Its caller may be killed in mid-request."""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        listed = {"data": [{"id": "any", "owned_by": self.server.owned_by}]}
        if self.is_at("/models"):
            self.reply(*self.server.models or (200, listed))

    def do_POST(self):
        engine = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.is_at("/chat/completions"):
            return
        engine.requests.append(request)
        reply = engine.replies[min(len(engine.requests), len(engine.replies)) - 1]
        self.reply(*(reply(request) if callable(reply) else reply))

    def is_at(self, route):
        self.server.visits.append((self.path, self.headers))
        found = self.path.partition("?")[0] == self.server.base + route
        if not found:
            self.reply(404, {"detail": "Not Found"})
        return found

    def reply(self, status, body, headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *_):
        pass
