"""A provider that counts what it is sent, at four bytes a token, and writes all that it may.

It is an httpx transport, so a client keeps its real base URL and nothing leaves the process.
"""

import json
import threading

import anthropic
import httpx2
import openai

LIMITS = ("max_completion_tokens", "max_output_tokens", "max_tokens")
PROMPTS = ("messages", "system", "input", "instructions", "tools")


def tokens_in(value):
    if isinstance(value, dict):
        return 3 + sum(tokens_in(part) for name, part in value.items() if name not in ("role", "type", "cache_control"))
    if isinstance(value, list):
        return sum(map(tokens_in, value))
    return -(-len(value.encode()) // 4) if isinstance(value, str) else int(type(value) is int)


class Honest:
    def __init__(self, writes=50, models_most=128_000, counts_tokens=True):
        self.writes, self.models_most, self.counts_tokens = writes, models_most, counts_tokens
        self.requests, self.counts, self.stored = [], [], {}
        self.input = self.output = 0
        self.is_slow = False  # background responses stay in progress
        self._lock = threading.Lock()

    @property
    def total(self):
        return self.input + self.output

    def client(self, sdk=openai.OpenAI, **options):
        http = httpx2.AsyncClient if "Async" in sdk.__name__ else httpx2.Client
        base_url = "https://api.openai.com/v1" if "OpenAI" in sdk.__name__ else "https://api.anthropic.com"
        transport = httpx2.MockTransport(self.answer)
        return sdk(**{"api_key": "test", "base_url": base_url, "http_client": http(transport=transport), **options})

    def anthropic(self, **options):
        return self.client(anthropic.Anthropic, **options)

    def answer(self, request):
        path = request.url.path
        if request.method == "GET":
            response = self.stored[path.rpartition("/")[2]]
            return httpx2.Response(200, json=self.pending(response) if self.is_slow else response)
        body = json.loads(request.read()) if "json" in request.headers.get("content-type", "") else {}
        input = tokens_in([body.get(name) for name in PROMPTS])
        if earlier := body.get("previous_response_id"):
            input += self.stored[earlier]["usage"]["total_tokens"]
        if path.endswith(("/count_tokens", "/input_tokens")):
            self.counts.append(body)
            return httpx2.Response(200, json={"input_tokens": input}) if self.counts_tokens else httpx2.Response(404)
        self.requests.append(body)
        if path.endswith("/embeddings"):
            self.input += input
            return httpx2.Response(200, json={"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": input}})
        limit = next((body[name] for name in LIMITS if body.get(name)), self.models_most)
        if limit > self.models_most:
            message = (
                f"max_tokens is too large: {limit}. This model supports at most {self.models_most} completion tokens"
            )
            return httpx2.Response(400, json={"error": {"message": message}})
        each = min(self.writes, limit)
        with self._lock:
            self.input += input
            self.output += each * body.get("n", 1)
            text = f"{self.total:04x}"[-4:] * each
            name = f"{self.total:024}"
        write = {"completions": self.chat, "responses": self.response}.get(path.rpartition("/")[2], self.message)
        return httpx2.Response(200, json=write(body, name, text, input, each, each < self.writes))

    def chat(self, body, name, text, input, each, is_cut):
        message, reason = {"role": "assistant", "content": text}, "length" if is_cut else "stop"
        choices = [{"index": n, "message": message, "finish_reason": reason} for n in range(body.get("n", 1))]
        usage = {"prompt_tokens": input, "completion_tokens": each * len(choices)}
        return {"id": f"chatcmpl-{name}", "model": body["model"], "choices": choices, "usage": usage}

    def response(self, body, name, text, input, each, is_cut):
        item = {"type": "message", "id": f"msg_{name}", "content": [{"type": "output_text", "text": text}]}
        response = self.stored[f"resp_{name}"] = {
            "id": f"resp_{name}",
            "model": body["model"],
            "metadata": {},
            "status": "incomplete" if is_cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
            "output": [item],
            "usage": {"input_tokens": input, "output_tokens": each, "total_tokens": input + each},
        }
        return self.pending(response) if body.get("background") else response

    def pending(self, response):
        return response | {"status": "queued", "output": [], "usage": None}

    def message(self, body, name, text, input, each, is_cut):
        return {
            "id": f"msg_{name}",
            "model": body.get("model"),
            "content": [{"type": "text", "text": text}],
            "stop_reason": "max_tokens" if is_cut else "end_turn",
            "usage": {"input_tokens": input, "output_tokens": each},
        }
