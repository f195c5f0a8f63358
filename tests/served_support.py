"""A scripted OpenAI-compatible server on loopback."""

import json
import socket
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

HANG_UP = None


def tokens(body):
    return sum(len(message["content"]) for message in body["messages"]) // 4


def answer(content="Defect", reason="stop", prompt_tokens=None, model="lab-7b-q4", **message):
    usage = prompt_tokens and {"prompt_tokens": prompt_tokens, "completion_tokens": 2}
    choice = {"message": {"content": content, **message}, "finish_reason": reason}
    return 200, {"model": model, "choices": [choice], "usage": usage}, {}


def refusal(status, message="no", **headers):
    return status, {"error": {"message": message}}, headers


def honest(body):
    return answer(prompt_tokens=tokens(body))


def first(*replies):
    """A script that gives these replies, and honest ones from then on."""
    left = list(replies)
    return lambda body: left.pop(0) if left else honest(body)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = SimpleNamespace(path=self.path, headers=headers, body=body, at=time.monotonic())
        self.server.seen.append(seen)
        if (reply := self.server.script(body)) is HANG_UP:
            return
        status, content, headers = reply
        data = (content if isinstance(content, str) else json.dumps(content)).encode()
        with suppress(OSError):
            self.send_response(status)
            for name, value in {"Content-Length": len(data), **headers}.items():
                self.send_header(name.replace("_", "-"), str(value))
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def scripted_server():
    """Set `.script` to a function of the request's body. `.seen` lists the requests."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.script, server.seen = honest, []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]
