"""A local server that speaks OpenAI's and Anthropic's wire formats. Every answer uses 1,300 tokens."""

import json
import threading
import zlib
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CHAT_USAGE = {
    "prompt_tokens": 1000,
    "completion_tokens": 300,
    "total_tokens": 1300,
    "prompt_tokens_details": {"cached_tokens": 800},
}
RESPONSES_USAGE = {
    "input_tokens": 1000,
    "output_tokens": 300,
    "total_tokens": 1300,
    "input_tokens_details": {"cached_tokens": 800, "cache_write_tokens": 0},
    "output_tokens_details": {"reasoning_tokens": 100},
}
CLAUDE_USAGE = {
    "input_tokens": 100,
    "cache_creation_input_tokens": 100,
    "cache_read_input_tokens": 800,
    "output_tokens": 300,
}
WORDS = ["Grüße, ", "world"]
TEXT = "".join(WORDS)


def chat(body):
    head = {"id": "chatcmpl-1", "created": 1, "model": "gpt-5-2025-08-07"}
    if not body.get("stream"):
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": TEXT}}
        return head | {"object": "chat.completion", "choices": [choice], "usage": CHAT_USAGE}
    head |= {"object": "chat.completion.chunk", "usage": None}
    deltas = [{"role": "assistant", "content": WORDS[0]}, {"content": WORDS[1]}, {}]
    chunks = [
        head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None if delta else "stop"}]}
        for delta in deltas
    ]
    if body.get("stream_options", {}).get("include_usage"):
        chunks.append(head | {"choices": [], "usage": CHAT_USAGE})
    return [*chunks, "[DONE]"]


def responses(body):
    part = {"type": "output_text", "text": TEXT, "annotations": []}
    item = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [part]}
    begun = {"id": "resp_1", "object": "response", "model": "gpt-5-2025-08-07", "output": [], "usage": None}
    whole = begun | {"status": "completed", "output": [item], "usage": RESPONSES_USAGE}
    if not body.get("stream"):
        return whole
    place = {"item_id": "m", "output_index": 0, "content_index": 0}
    events = [
        {"type": "response.created", "response": begun},
        {"type": "response.output_item.added", "output_index": 0, "item": item | {"content": []}},
        {"type": "response.content_part.added", **place, "part": part | {"text": ""}},
        *({"type": "response.output_text.delta", **place, "delta": word, "logprobs": []} for word in WORDS),
        {"type": "response.completed", "response": whole},
    ]
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def messages(body):
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-opus-4-6"}
    if not body.get("stream"):
        return head | {"content": [{"type": "text", "text": TEXT}], "stop_reason": "end_turn", "usage": CLAUDE_USAGE}
    return [
        {"type": "message_start", "message": head | {"content": [], "usage": CLAUDE_USAGE | {"output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "message_delta", "delta": {"stop_reason": None}, "usage": {"output_tokens": 120}},
        *({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": word}} for word in WORDS),
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn"},
            "usage": {"input_tokens": None, "output_tokens": 300},
        },
        {"type": "message_stop"},
    ]


def embeddings(_):
    data = [{"object": "embedding", "index": 0, "embedding": [0.5]}]
    return {"object": "list", "model": "embed", "data": data, "usage": {"prompt_tokens": 1300, "total_tokens": 1300}}


def as_event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n"


ENDPOINTS = {
    "completions": chat,
    "responses": responses,
    "messages": messages,
    "embeddings": embeddings,
    "count_tokens": lambda _: {"input_tokens": 12},
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        provider = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        provider.requests.append(body)
        provider.on_request()
        fault = provider.faults.pop(0) if provider.faults else None
        answer = ENDPOINTS.get(self.path.partition("?")[0].rpartition("/")[2], messages)(body)
        with suppress(OSError):
            if fault == "silence":
                provider.resume.wait(30)
            elif isinstance(fault, int):
                self.send_json(fault, {"type": "error", "error": {"type": "api_error", "message": "No."}})
            elif isinstance(answer, dict):
                self.send_json(200, answer | ({"usage": {"units": 3}} if fault == "odd usage" else {}))
            else:
                self.send_stream(answer, fault)

    def send_json(self, status, answer):
        content = json.dumps(answer).encode()
        self.begin(status, {"Content-Type": "application/json", "Content-Length": len(content), "retry-after-ms": 1})
        self.wfile.write(content)

    def send_stream(self, events, fault):
        kind = "application/vnd.amazon.eventstream" if fault == "binary" else "text/event-stream"
        headers = {"Content-Type": kind, "Transfer-Encoding": "chunked"}
        self.begin(200, headers | ({"Content-Encoding": "deflate"} if fault == "compress" else {}))
        packer = zlib.compressobj()
        for number, event in enumerate(events):
            if number == 1 and fault in ("stall", "drop"):
                self.server.resume.wait(30 if fault == "stall" else 0)
                self.close_connection = True
                return
            text = as_event(event).encode()
            if fault == "compress":
                text = packer.compress(text) + packer.flush(zlib.Z_SYNC_FLUSH)
            self.send_chunks(text[:-1], text[-1:])
        if fault == "compress":
            self.send_chunks(packer.flush())
        self.send_chunks(b"")

    def send_chunks(self, *chunks):
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


class Provider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.faults = [], []
        self.on_request = lambda: None
        self.resume = threading.Event()

    def handle_error(self, *_):
        """Callers hang up on purpose."""
