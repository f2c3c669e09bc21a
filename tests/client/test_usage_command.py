"""What `runcapctl usage` makes of providers' responses and agents' output."""

import json
import signal

import pytest
from runcap_client.cli.main import _parse
from runcap_client.cli.usage import report_usage

from tests.client import provider
from tests.runs.test_formats import GEMINI, agent, claude

STREAM = {"stream": True, "stream_options": {"include_usage": True}}


def lines(*documents):
    return "".join(f"{json.dumps(document, ensure_ascii=False)}\n" for document in documents)


def events(answer):
    return "".join(map(provider.as_event, answer))


def assistant(id, *figures):
    message = {"id": id, "model": "claude-opus-4-6", "usage": claude(*figures)}
    return {"type": "assistant", "session_id": "s", "message": message}


def result(**models):
    return {"type": "result", "session_id": "s", "usage": claude(1, 1), "modelUsage": models}


def gemini(output, **candidate):
    usage = GEMINI | {"candidatesTokenCount": output}
    return {"candidates": [candidate], "modelVersion": "gemini-2.5-pro", "usageMetadata": usage}


CLAUDE_CODE = [
    {"type": "system", "subtype": "init", "session_id": "s", "model": "claude-opus-4-6[1m]"},
    assistant("m1", 100, 1),
    assistant("m1", 100, 50),
    {"type": "user", "session_id": "s", "message": {"role": "user"}, "tool_use_result": {"usage": claude(9, 9)}},
    assistant("m2", 10, 1, 1000),
    result(**{"claude-opus-4-6[1m]": agent(110, 90, 1000), "claude-haiku-4-5": agent(90, 10)}),
]
CODEX = [
    {"type": "thread.started", "thread_id": "t"},
    {"type": "item.completed", "item": {"id": "item_0", "text": "Hi"}},
    *(
        {"type": "turn.completed", "usage": {"input_tokens": n, "cached_input_tokens": 500, "output_tokens": 300}}
        for n in (700, 1000)
    ),
]
GEMINI_CLI = {"prompt": 1000, "candidates": 100, "thoughts": 200, "cached": 800, "tool": 0, "total": 1300}


@pytest.fixture
def report(live, runcap, tmp_path):
    """In this process, to be quick. Returns the exit status and the run's tokens."""
    run = live.start(live.path)

    def report(content, *options):
        path = tmp_path / "input"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        before = signal.getsignal(signal.SIGTERM)
        status = report_usage(runcap, _parse(["usage", "--run", run["id"], *options, str(path)]))
        signal.signal(signal.SIGTERM, before)
        return status, live.run(run)["tokens"]

    return report


WITH_IDS = {
    "chat": json.dumps(provider.chat({}), indent=2),
    "chat stream": events(provider.chat(STREAM)),
    "chat chunks": lines(*provider.chat(STREAM)[:-1]),
    "responses stream": events(provider.responses(STREAM)),
    "messages": lines(provider.messages({})),
    "messages stream": events(provider.messages(STREAM)),
    "claude code stream": lines(*CLAUDE_CODE),
    "claude code json": lines(CLAUDE_CODE[-1]),
    "claude code verbose json": json.dumps(CLAUDE_CODE),
    "claude code cut short": lines(assistant("m1", 900, 1), assistant("m1", 900, 100), assistant("m2", 200, 100)),
    "claude code with two results": lines(result(opus=agent(1000, 50)), result(opus=agent(1200, 100))),
}


@pytest.mark.parametrize("content", WITH_IDS.values(), ids=WITH_IDS)
def test_what_has_an_id_counts_once_however_often_it_is_read(report, content):
    assert [report(content), report(content)] == [(0, 1300)] * 2


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (lines(*CODEX), ["--model", "gpt-5"]),
        (lines({"usage": {"inputTokens": 1000, "outputTokens": 300}}), ["--model", "nova"]),
        (lines({"prompt_tokens": 600}, {"prompt_tokens": 700}), ["--model", "m", "--format", "openai"]),
        (json.dumps([gemini(10), gemini(880, finishReason="STOP")], indent=1), []),
        (lines({"response": "Hi", "stats": {"models": {"gemini-2.5-pro": {"tokens": GEMINI_CLI}}}}), []),
        (lines({"type": "init", "model": "g"}, {"type": "result", "stats": {"total_tokens": 1300}}), []),
        (lines({"attributes": {"gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 1300}}), []),
    ],
    ids=["codex", "bedrock", "bare", "gemini stream", "gemini cli", "gemini cli stream", "otel"],
)
def test_other_sources(report, content, options):
    assert report(content, *options) == (0, 1300)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("cp1252"),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: f"Loaded cached credentials.\n[INFO] {{ready}}\n\n{text}\nDone.\n",
    ],
    ids=["bom", "utf-16", "cp1252", "crlf", "noise"],
)
def test_a_file_as_people_save_it(report, saved):
    assert report(saved(json.dumps(provider.chat({}), indent=2, ensure_ascii=False))) == (0, 1300)


@pytest.mark.parametrize(
    ("content", "cause", "tokens"),
    [
        ("", "no token counts", 0),
        (lines({"type": "error", "error": {"message": "Overloaded"}}), "no token counts", 0),
        (events(provider.chat({"stream": True})), "no token counts", 0),
        (lines(*CODEX), "--model", 0),
        (lines({"model": "m", "usage": {"units": 3}}), "no known format", 0),
        (lines({"model": "m", "usage": {"prompt_tokens": "many"}}, provider.chat({})), "Line 1: usage.prompt", 1300),
        (lines(assistant("m1", "n/a", 5), assistant("m2", 1000.0, 300.0)), "Line 1: usage.input_tokens", 1300),
        ('{"model": "m", "usage": {"prompt_tokens": NaN}}', "not a number", 0),
        ('{"id": "cut", "usa\n' + lines(provider.chat({})), "Line 1 is not JSON", 1300),
        ('{"id": "cut",\n' + lines(provider.chat({})), "is not JSON", 1300),
        ("12:00:01 " + lines(provider.chat({})), "does not begin with JSON", 0),
        ('{"a":' * 100_000 + "1" + "}" * 100_000, "too deeply", 0),
    ],
    ids=range(12),
)
def test_bad_input_is_named_and_the_rest_still_counts(report, caplog, content, cause, tokens):
    assert report(content) == (65, tokens)
    assert cause in caplog.text


def test_a_session_whose_total_starts_again_can_be_counted_apart(report):
    content = lines(*CLAUDE_CODE)
    assert [report(content), report(content, "--session", "resumed")] == [(0, 1300), (0, 2600)]


def test_tee_passes_the_input_on(live, ctl):
    done = ctl("run", live.path, "--", "runcapctl", "usage", "--tee", input=lines(*CLAUDE_CODE))
    assert (done.returncode, done.stdout, live.listed()[0]["tokens"]) == (0, lines(*CLAUDE_CODE), 1300)
