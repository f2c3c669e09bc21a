import pytest
from anthropic.types import Usage
from anthropic.types.beta import BetaUsage
from openai.types import CompletionUsage
from openai.types.create_embedding_response import Usage as EmbeddingUsage
from openai.types.responses import ResponseUsage

from tests.runs.samples import agent, claude

PARTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


def as_sdk(kind, **fields):
    """As the SDK's own type takes and gives it, nulls included."""
    return kind.model_validate(fields).model_dump(mode="json")


def otel(**figures):
    return {f"gen_ai.usage.{name.replace('__', '.')}": value for name, value in figures.items()}


CHAT = as_sdk(
    CompletionUsage,
    prompt_tokens=1000,
    completion_tokens=300,
    total_tokens=1300,
    prompt_tokens_details={"cached_tokens": 800},
    completion_tokens_details={"reasoning_tokens": 200},
)
RESPONSES = as_sdk(
    ResponseUsage,
    input_tokens=1000,
    output_tokens=300,
    total_tokens=1300,
    input_tokens_details={"cached_tokens": 800, "cache_write_tokens": 100},
    output_tokens_details={"reasoning_tokens": 200},
)
COMPACTED = as_sdk(
    BetaUsage,
    **claude(23_000, 1000),
    iterations=[
        claude(180_000, 3500, type="compaction"),
        claude(23_000, 1000, type="message", model="claude-opus-4-6"),
    ],
)
GEMINI = {"promptTokenCount": 20, "candidatesTokenCount": 100, "thoughtsTokenCount": 400}


@pytest.fixture
def run(api):
    return api.start()


@pytest.fixture
def send(api, run):
    def send(format, usage, **fields):
        return api.post(f"/runs/{run['id']}/usage", **{"model": "opus", **fields}, format=format, usage=usage)

    return send


@pytest.fixture
def ledger(api, run):
    return lambda *names: [tuple(map(entry.get, names)) for entry in api.results(f"/runs/{run['id']}/usage")]


@pytest.mark.parametrize(
    ("format", "usage", "total", "parts"),
    [
        ("openai", CHAT, 1300, (1000, 300, 800, 0)),
        ("openai", RESPONSES, 1300, (1000, 300, 800, 100)),
        ("openai", as_sdk(EmbeddingUsage, prompt_tokens=8, total_tokens=8), 8, (8, 0, 0, 0)),
        ("openai", {"input_tokens": 90, "cached_input_tokens": 60, "output_tokens": 10}, 100, (90, 10, 60, 0)),
        ("openai", {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 115}, 115, (10, 105, 0, 0)),
        ("openai", {"total_tokens": 7.0}, 7, (None,) * 4),
        ("openai", {"prompt_tokens": 0, "completion_tokens": 0}, 0, (0, 0, 0, 0)),
        ("anthropic", as_sdk(Usage, **claude(100, 300, 800, 100)), 1300, (1000, 300, 800, 100)),
        ("anthropic", as_sdk(Usage, input_tokens=1, output_tokens=2), 3, (1, 2, 0, 0)),
        ("anthropic", COMPACTED, 207_500, (203_000, 4500, 0, 0)),
        ("anthropic", claude(10, 1, iterations=[claude(100, 2, type="compaction")]), 113, (110, 3, 0, 0)),
        ("anthropic", claude(10, 1, iterations=[]), 11, (10, 1, 0, 0)),
        (
            "bedrock",
            {"inputTokens": 100, "cacheReadInputTokens": 800, "cacheWriteInputTokens": 100, "outputTokens": 300},
            1300,
            (1000, 300, 800, 100),
        ),
        ("gemini", GEMINI, 520, (20, 500, 0, 0)),
        ("gemini", GEMINI | {"toolUsePromptTokenCount": 30, "cachedContentTokenCount": 15}, 550, (50, 500, 15, 0)),
        ("gemini", {"promptTokenCount": 20, "responseTokenCount": 100}, 120, (20, 100, 0, 0)),
        (
            "gemini",
            {
                "prompt_token_count": 20,
                "candidates_token_count": 100,
                "thoughts_token_count": 400,
                "traffic_type": None,
            },
            520,
            (20, 500, 0, 0),
        ),
        ("claude-agent-sdk", {"modelUsage": {"opus": agent(100, 300, 800, 100)}}, 1300, (1000, 300, 800, 100)),
        ("claude-agent-sdk", agent(100, 300), 400, (100, 300, 0, 0)),
        ("otel", otel(input_tokens=1000, output_tokens=300, cache_read__input_tokens=800), 1300, (1000, 300, 800, 0)),
        ("otel", otel(input_tokens=100, output_tokens=300, cache_read__input_tokens=800), 1200, (900, 300, 800, 0)),
        ("otel", otel(prompt_tokens=10, completion_tokens=5), 15, (10, 5, 0, 0)),
    ],
)
def test_each_format_counts_once_as_its_provider_says(send, ledger, format, usage, total, parts):
    assert [send(format, usage, id="u")["tokens"] for _ in range(2)] == [total, total]
    assert ledger(*PARTS) == [parts]


@pytest.mark.parametrize("format", ["openai", "anthropic", "bedrock", "gemini", "claude-agent-sdk", "otel"])
@pytest.mark.parametrize("usage", [{}, {"tokens": 5}, {"id": "r", "usage": CHAT}, {"input_tokens": None}])
def test_no_count_is_never_a_zero(api, run, format, usage):
    error = api.refused(400, "POST", f"/runs/{run['id']}/usage", {"model": "m", "format": format, "usage": usage})
    assert (error["code"], error["attr"]) == ("no_count", "usage")


@pytest.mark.parametrize(
    ("body", "attr"),
    [
        *(
            ({"format": "openai", "usage": {"prompt_tokens": bad, "completion_tokens": 1}}, "usage.prompt_tokens")
            for bad in (-1, 1.5, "12", True, [], 10**13)
        ),
        ({"format": "openai", "usage": {"prompt_tokens": 10**12, "completion_tokens": 1}}, "usage"),
        ({"format": "openai", "usage": claude(1, 1, 800)}, "usage.cache_read_input_tokens"),
        ({"format": "anthropic", "usage": claude(1, 1, iterations=[3])}, "usage.iterations.0"),
        ({"format": "anthropic", "usage": claude(1, 1, iterations=[{}] * 1001)}, "usage.iterations"),
        ({"format": "claude-agent-sdk", "usage": {"modelUsage": {"a\0": agent(1, 1)}}}, "usage.modelUsage"),
        ({"format": "claude-agent-sdk", "usage": {"a": agent(1, 1), "b": agent(-1, 1)}}, "usage.b.inputTokens"),
        ({"format": "openai", "usage": CHAT, "tokens": 1}, "tokens"),
        ({"format": "openai", "usage": CHAT, "model": None}, "model"),
        ({"format": "openai"}, "usage"),
        ({"usage": CHAT}, "format"),
        ({"format": "cohere", "usage": CHAT}, "format"),
        ({"tokens": 1, "session": "s", "estimated": True}, "estimated"),
    ],
)
def test_a_bad_report_names_its_field_and_counts_nothing(api, run, body, attr):
    assert api.refused(400, "POST", f"/runs/{run['id']}/usage", {"model": "m", **body})["attr"] == attr
    assert api.run(run)["tokens"] == 0


def test_an_id_cannot_come_again_with_other_figures(api, run, send):
    send("openai", CHAT, id="u")
    api.refused(
        409, "POST", f"/runs/{run['id']}/usage", {"id": "u", "model": "opus", "format": "gemini", "usage": GEMINI}
    )


def test_a_last_report_takes_a_format_and_counts_once(api, run):
    bad = {"outcome": "completed", "report": {"model": "m", "format": "gemini", "usage": CHAT}}
    assert api.refused(400, "POST", f"/runs/{run['id']}/finish", bad)["attr"] == "report.usage"
    report = {"model": "m", "format": "openai", "usage": CHAT}
    assert [api.finish(run, report=report)["tokens"] for _ in range(2)] == [1300, 1300]


def test_an_estimated_report_is_marked_and_later_corrected(api, run, ledger):
    api.call(run, "c", 500)
    totals = [
        api.report(run, n, "c", estimated=guess)["tokens"] for n, guess in ((400, True), (400, True), (90, False))
    ]
    assert totals == [400, 400, 90]
    assert api.report(run, 400, "c", estimated=True)["tokens"] == 90
    assert ledger("kind", "tokens") == [("estimate", 400), ("correction", -400), ("report", 90)]
