"""OpenAI-compatible servers on loopback, scripted and real, and small games against them."""

import json
import os
import re
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from zlib import crc32

import pdflow

HANG_UP = None
KEY = "sk-4f9Qx27Lm0Zr81Tt5Vb3"
SMALL = {"prompts": ["plain"], "games": 1, "rounds": 1, "seats": "first", "self_play": False}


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


def vllm(body, closing=""):
    """Scores a prompt as vLLM does, in tokens of up to three letters. See `logprob`."""
    if "prompt_logprobs" not in body:
        return honest(body)
    text = "".join(f"<{each['role']}>\n{each['content']}<end>" for each in body["messages"])
    assert body["continue_final_message"] and not body["add_generation_prompt"]
    pieces = re.findall(r"(?s)<\w+>| ?\w{1,3}|.", text.removesuffix("<end>") + closing)
    places = [
        {str(crc32(each.encode())): {"logprob": logprob(each), "rank": 2, "decoded_token": each}}
        for each in pieces[1:]
    ]
    status, content, headers = answer("x", "length", len(pieces))
    return status, content | {"prompt_logprobs": [None, *places]}, headers


def logprob(token):
    return -0.25 - crc32(token.encode()) % 8 / 8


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
        if (reply := self.server.script(body)) is not HANG_UP:
            self._send(reply)

    def do_GET(self):
        self._send((200, {"data": [{"id": "lab", "owned_by": self.server.owner}]}, {}))

    def _send(self, reply):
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
        server.script, server.seen, server.owner = honest, [], "lab"
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def real_server(command, port, log):
    """Yields its base_url once it listens."""
    quiet = {**os.environ, "HF_HUB_DISABLE_UPDATE_CHECK": "1", "OMP_NUM_THREADS": "1"}
    with (
        log.open("w") as file,
        subprocess.Popen(command, stdout=file, stderr=file, env=quiet) as server,
    ):
        try:
            deadline = time.monotonic() + 300
            while True:
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            # It may have a process of its own for the model, which a kill would leave behind.
            server.terminate()


def lab(server, **keys):
    return {"model": "lab", "base_url": server.url, **keys}


def play(server, player=(), options=(), **keys):
    players = [lab(server, **dict(player)), {"strategy": "t4t"}]
    return pdflow.run(pdflow.Experiment(players=players, **SMALL | keys), **dict(options))


def moves(run):
    return [(row["action"], row["status"]) for row in run.rows() if row["player"] == "lab"]


def records(run, name):
    return [json.loads(line) for line in (run.path / name).read_text().splitlines()]


def on_disk(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]
