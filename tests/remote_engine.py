"""vLLM, SGLang and LMDeploy need a GPU, so a stand-in keeps to their documented contracts."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def says(text, finish_reason="stop"):
    return 200, {"choices": [{"message": {"content": text}, "finish_reason": finish_reason}]}


class Engine(ThreadingHTTPServer):
    """Gives its `replies` in turn, and then the last one again."""

    owned_by, request_queue_size = "other", 256

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.url, self.replies, self.requests = f"http://127.0.0.1:{self.server_port}", [], []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Its caller may be killed in mid-request."""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, {"data": [{"id": "any", "owned_by": self.server.owned_by}]})

    def do_POST(self):
        engine = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        engine.requests.append(request)
        reply = engine.replies[min(len(engine.requests), len(engine.replies)) - 1]
        self.reply(*(reply(request) if callable(reply) else reply))

    def reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
