"""What metering adds to an LLM call, with a provider that answers at once.

    python -m benchmarks.metering [--postgresql URL]

Each call goes on with the conversation before it, under a token limit and a cost limit. Metered and plain calls
alternate, and each figure is a median.
"""

import argparse
import json
import random
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import anthropic
import httpx2
import openai
from runcap_client import Runcap

from benchmarks.harness import Installation
from benchmarks.throughput import set_up_three_limits

ROUNDS = 200
# The size of the request, and of each message in it, in bytes.
SHAPES = ((2_000, 500), (120_000, 10_000), (120_000, 600), (1_000_000, 2_000))
_USAGE = {"input_tokens": 500, "output_tokens": 30}


def answer_at_once(request: httpx2.Request) -> httpx2.Response:
    model = "claude-opus-5" if "anthropic" in request.url.host else "gpt-5"
    return httpx2.Response(200, json={"id": "1", "model": model, "output": [], "content": [], "usage": _USAGE})


def by_openai(llm: Any, messages: list[Any]) -> None:
    llm.responses.create(model="gpt-5", input=messages)


def by_anthropic(llm: Any, messages: list[Any]) -> None:
    llm.messages.create(model="claude-opus-5", messages=messages, max_tokens=16_000)


def milliseconds(work: Callable[[], None]) -> float:
    began = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - began)


def compare(runcap: Runcap, sdk: Any, call: Callable[..., None], size: int, each: int) -> tuple[float, float]:
    plain = sdk(api_key="none", http_client=httpx2.Client(transport=httpx2.MockTransport(answer_at_once)))
    chance = random.Random(0)

    def message() -> dict[str, Any]:
        text = chance.randbytes(each // 2).hex()
        return {"role": "user", "content": [{"type": "text", "text": text[: each - 60]}]}

    messages = [message() for _ in range(size // len(json.dumps(message())))]
    without, added = [], []
    with runcap.run("core/review") as run:
        metered = run.meter(plain)
        for _ in range(ROUNDS):
            messages = [*messages[1:], message()]
            without.append(milliseconds(partial(call, plain, messages)))
            added.append(milliseconds(partial(call, metered, messages)) - without[-1])
    return statistics.median(without), statistics.median(added)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--postgresql", default="", metavar="URL")
    with Installation(parser.parse_args().postgresql) as installation:
        key, server = installation.new_workspace(), installation.serve()
        http = server.client(key)
        set_up_three_limits(http)
        http.post("/limits", json={"kind": "cost", "scope": "workspace", "period": "day", "maximum": "100000"})
        runcap = Runcap(server.url, key, state_dir=installation.folder / "client")
        print(f"{'Milliseconds':<44}{'the SDK':>8}{'added':>8}{'ratio':>8}")
        for sdk, call in ((openai.OpenAI, by_openai), (anthropic.Anthropic, by_anthropic)):
            for size, each in SHAPES:
                without, added = compare(runcap, sdk, call, size, each)
                label = f"{sdk.__name__}, {size // 1000:,} kB in {size // each} messages"
                print(f"{label:<44}{without:>8.1f}{added:>8.1f}{1 + added / without:>8.2f}", flush=True)


if __name__ == "__main__":
    main()
