"""A loopback server that speaks OpenAI's two APIs and Anthropic's messages, and fails on demand.

    with MockServer(lambda prompt: "B", delay=0.05, fault_rate=0.2) as server:
        OpenAIModel("m", reader=Reader(), base_url=server.openai_url)

Run as a script, with the delay in seconds, it prints its URL and serves until its standard input closes.
"""

import json
import random
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FAULTS = ("429", "500", "503", "timeout", "broken_json", "no_choices", "dropped")
SOON = {"retry-after": "0.01", "retry-after-ms": "10"}  # spares the tests the clients' back-off


@dataclass
class Response:
    """What a reply function returns to set the whole response."""

    body: object  # bytes, an iterator of bytes to send one by one, or anything JSON can hold
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Received:
    path: str
    headers: dict  # names in lower case
    body: dict

    @property
    def prompt(self):
        turns = self.body.get("messages") or self.body["input"]
        content = turns if isinstance(turns, str) else turns[-1]["content"]
        return content if isinstance(content, str) else "".join(block["text"] for block in content)


def error(status, message, **fields):
    return Response({"error": {"message": message, **fields}}, status, SOON)


def completion(content, *, finish="stop", usage=None, logprobs=None, **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish}
    return Response({"model": "mock-1", "choices": [choice | {"logprobs": logprobs}], "usage": usage})


def message(blocks, *, stop="end_turn", usage=None):
    return Response({"type": "message", "model": "mock-1", "content": blocks, "stop_reason": stop, "usage": usage})


def output(*items, usage=None, **fields):
    return Response({"model": "mock-1", "status": "completed", "output": list(items), "usage": usage, **fields})


def output_text(text):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}


def tool_call(path, name, arguments=None):
    """In the API of that path."""
    fields = {"name": name, "arguments": json.dumps(arguments or {})}
    if path.endswith("/messages"):
        return message([{"type": "tool_use", "id": "t", "name": name, "input": arguments or {}}], stop="tool_use")
    if path.endswith("/responses"):
        return output({"type": "function_call", "call_id": "t", **fields})
    return completion(None, finish="tool_calls", tool_calls=[{"id": "t", "type": "function", "function": fields}])


class MockServer:
    """`reply(prompt)` gives the reply's text, or a `Response`. `check(received)` may give a `Response` before that.

    Whether a call fails depends on the seed, the prompt and how often it has been asked, never on timing.
    A `timeout` fault holds the call for `hang` seconds, so give the client a shorter time-out.
    `prefix` starts every path, as a gateway's token does.
    """

    def __init__(
        self,
        reply=lambda prompt: "A",
        *,
        check=None,
        delay=0.0,
        fault_rate=0.0,
        faults=FAULTS,
        seed=0,
        hang=30.0,
        prefix="",
    ):
        self.reply, self.check, self.delay, self.hang = reply, check, delay, hang
        self.fault_rate, self.faults, self.seed, self.prefix = fault_rate, faults, seed, prefix
        self.requests = []
        self.faults_served = Counter()
        self.closing = threading.Event()
        self._asked = Counter()
        self._lock = threading.Lock()

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.mock = self
        self.anthropic_url = f"http://127.0.0.1:{self._server.server_port}{self.prefix}"
        self.openai_url = f"{self.anthropic_url}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def respond(self, received):
        """None closes the connection without a response."""
        fault = self._record(received)
        route = received.path.partition("?")[0].removeprefix(self.prefix)
        if route not in ("/v1/chat/completions", "/v1/responses", "/v1/messages"):
            return error(404, f"no route {received.path}")
        if self.check and (response := self.check(received)):
            return response
        if self.closing.wait(self.hang if fault == "timeout" else self.delay) or fault in ("timeout", "dropped"):
            return None
        if fault:
            garbled = {"broken_json": Response(b'{"choices": [{"mess'), "no_choices": Response({"choices": []})}
            return garbled.get(fault) or error(int(fault), "try again")
        reply, tokens = self.reply(received.prompt), len(received.prompt) // 4 + 8
        if isinstance(reply, Response):
            return reply
        if route == "/v1/messages":
            return message([{"type": "text", "text": reply}], usage={"input_tokens": tokens, "output_tokens": 1})
        if route == "/v1/responses":
            return output(output_text(reply), usage={"input_tokens": tokens, "output_tokens": 1})
        return completion(reply, usage={"prompt_tokens": tokens, "completion_tokens": 1})

    def _record(self, received):
        with self._lock:
            self.requests.append(received)
            self._asked[received.prompt] += 1
            rng = random.Random(f"{self.seed} {self._asked[received.prompt]} {received.prompt}")
            if rng.random() >= self.fault_rate:
                return None
            fault = rng.choice(self.faults)
            self.faults_served[fault] += 1
            return fault


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # clients time out and get killed on purpose
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1  # headers and body in one packet

    def do_POST(self):
        length = int(self.headers["content-length"])
        sent = self.rfile.read(length)
        headers = {name.lower(): value for name, value in self.headers.items()}
        whole = len(sent) == length
        response = self.server.mock.respond(Received(self.path, headers, json.loads(sent))) if whole else None
        if response is None:
            self.close_connection = True
            return
        if isinstance(response.body, Iterator):
            chunks, framing = response.body, {"connection": "close"}
        else:
            body = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
            chunks, framing = [body], {"content-length": len(body)}
        self.send_response(response.status)
        for name, value in {"content-type": "application/json", **framing, **response.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        for chunk in chunks:
            self.wfile.write(chunk)
            self.wfile.flush()

    def log_message(self, *_):
        """The requests are recorded, so the terminal can stay quiet."""


if __name__ == "__main__":
    with MockServer(delay=float(sys.argv[1])) as server:
        print(server.anthropic_url, flush=True)
        sys.stdin.read()
