"""What `runcapctl usage` makes of providers' responses and agents' output."""

import json
import signal
from collections import Counter
from decimal import Decimal
from types import SimpleNamespace

import pytest
from runcap_client.cli.main import _parse
from runcap_client.cli.reports import Reader
from runcap_client.cli.usage import report_usage

from tests.client import agents, provider
from tests.client.samples import CLAUDE_CODE, GEMINI, assistant, lines, result
from tests.runs.samples import agent, claude

STREAM = {"stream": True, "stream_options": {"include_usage": True}}


def events(answer):
    return "".join(map(provider.as_event, answer))


def gemini(output, **candidate):
    usage = GEMINI | {"candidatesTokenCount": output}
    return {"candidates": [candidate], "modelVersion": "gemini-2.5-pro", "usageMetadata": usage}


CODEX = [
    {"type": "thread.started", "thread_id": "t"},
    {"type": "item.completed", "item": {"id": "item_0", "text": "Hi"}},
    *(
        {"type": "turn.completed", "usage": {"input_tokens": n, "cached_input_tokens": 500, "output_tokens": 300}}
        for n in (700, 1000)
    ),
]
GEMINI_CLI = {"prompt": 1000, "candidates": 100, "thoughts": 200, "cached": 800, "tool": 0, "total": 1300}


@pytest.fixture(scope="module")
def project(new_project):
    """These tests set no limits, so they can share one."""
    return new_project()


@pytest.fixture
def report(live, runcap, tmp_path, monkeypatch):
    """In this process, to be quick. Returns the exit status and the run's tokens."""
    run = live.start(live.path)
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))

    def report(content, *options):
        path = tmp_path / "input"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        before = signal.getsignal(signal.SIGTERM)
        status = report_usage(runcap, _parse(["usage", "--run", run["id"], *options, str(path)]))
        signal.signal(signal.SIGTERM, before)
        return status, live.run(run)["tokens"]

    report.run = run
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
    assert (done.returncode, done.stdout, live.listed()[-1]["tokens"]) == (0, lines(*CLAUDE_CODE), 1300)


@pytest.fixture
def counted(live, report):
    """Reads each output twice. Returns the run's tokens, its cost, and the marks that were not taken back."""

    def counted(*outputs, options=()):
        for output in (*outputs, *outputs):
            assert report(lines(*output), *options)[0] == 0
        marks = Counter()
        for entry in live.results(f"/runs/{report.run['id']}/usage"):
            marks[entry["cost_estimated"]] += -1 if entry["kind"] == "correction" else 1
        run = live.run(report.run)
        return run["tokens"], Decimal(run["cost"]), set(+marks) - {None}

    return counted


@pytest.fixture
def billed(live):
    """What calls come to through the API, one at a time."""

    def billed(*calls, format="anthropic"):
        run = live.start(live.path)
        for call in calls:
            run = live.post(f"/runs/{run['id']}/usage", model=call.model, format=format, usage=call.usage)
        return run["tokens"], Decimal(run["cost"])

    return billed


A, B, C = (agents.Call(name, read) for name, read in (("a", 20_000), ("b", 21_000), ("c", 22_000)))
FAST = [call.but(speed="fast", inference_geo="us") for call in (A, B)]
LONG = [agents.Call(name, read, "claude-sonnet-4-5") for name, read in (("a", 250_000), ("b", 260_000))]
SHORT = agents.Call("c", 5000, "claude-sonnet-4-5")
SEARCH = C.but(server_tool_use={"web_search_requests": 3})
HAIKU = agents.Call("h", 900, "claude-haiku-4-5-20251001")
ADVISED = HAIKU.but(iterations=[claude(7000, 700, type="advisor_message", model=A.model)])
EXACT, SHORT_MARK, HIGH_MARK = set(), {"incomplete"}, {"unknown_history"}


@pytest.mark.parametrize("shown", [agents.streamed, agents.unstreamed])
@pytest.mark.parametrize(
    ("calls", "hidden"),
    [([A, B], []), (FAST, []), (LONG, []), ([A, SEARCH], []), ([A, B], [SEARCH, HAIKU]), ([HAIKU], [])],
    ids=["one-hour writes", "fast", "long", "searches", "side calls", "dated name"],
)
def test_claude_code_costs_what_its_calls_would(counted, billed, shown, calls, hidden):
    output = [agents.init(), *shown(*calls), agents.result(calls, hidden)]
    assert counted(output) == (*billed(*calls, *hidden), EXACT)


def test_claude_codes_advisor_counts_once(counted, billed):
    totals = agents.result([HAIKU], [agents.Call("x", 0).but(**claude(7000, 700), cache_creation=None)])
    assert counted([*agents.streamed(ADVISED), totals]) == (*billed(ADVISED), EXACT)


@pytest.mark.parametrize(
    ("output", "calls"),
    [
        ([*agents.unstreamed(SHORT, LONG[0]), agents.result([SHORT, LONG[0]])], [SHORT, LONG[0]]),
        ([*agents.unstreamed(LONG[0]), agents.result(LONG[:1], [SHORT])], [SHORT, LONG[0]]),
        ([*agents.streamed(*FAST), agents.result(FAST, [C])], [*FAST, C]),
        ([agents.init(276), *agents.streamed(A), agents.result([A], [B], version=276)], [A, B]),
    ],
    ids=["long and short", "long and hidden", "fast and hidden", "hidden cache writes"],
)
def test_a_rate_that_claude_code_does_not_show_is_marked(counted, billed, output, calls):
    tokens, _, marks = counted(output)
    assert (tokens, marks) == (billed(*calls)[0], SHORT_MARK)


def test_a_stopped_claude_code_has_its_output_counted_and_is_marked(counted, billed):
    assert counted([agents.init(), *agents.streamed(A, B)]) == (*billed(A, B), SHORT_MARK)


def test_without_stream_events_a_stopped_claude_code_is_marked_until_its_result_is_read(counted, billed, caplog):
    output = [agents.init(), *agents.unstreamed(A)]
    assert counted(output) == (*billed(A.but(output_tokens=1)), SHORT_MARK)
    assert "--include-partial-messages" in caplog.text
    assert counted([*output, agents.result([A])])[:2] == billed(A)


@pytest.mark.parametrize("ending", [[], agents.INTERRUPTED], ids=["killed", "interrupted"])
def test_a_message_that_breaks_off_counts_what_arrived(counted, billed, ending):
    start, *_ = agents.streamed(A)
    assert counted([start, agents.text("x" * 70), *ending]) == (*billed(A.but(output_tokens=70)), SHORT_MARK)


def test_a_long_message_counts_while_it_is_written(live, report, counted, billed):
    start, *rest = agents.streamed(A)
    assert counted([start, *[agents.text("x" * 5000)] * 3, *rest, agents.result([A])]) == (*billed(A), EXACT)
    assert [tokens for kind, tokens in live.ledger(report.run["id"]) if kind == "estimate"] == [25_100, 1000, 1000]


@pytest.mark.parametrize("last_has_a_line", [True, False])
def test_a_subagents_last_call_counts_when_it_returns(counted, billed, last_has_a_line):
    own = agents.unstreamed(*[B, C][: 1 + last_has_a_line], parent_tool_use_id="toolu_1", agent_id="a1")
    output = [*agents.streamed(A), *own, agents.subagent_result(C)]
    assert counted(output)[:2] == billed(A, B.but(output_tokens=1), C)
    assert counted([*output, agents.result([A], [B, C])])[:2] == billed(A, B, C)


@pytest.mark.parametrize("version", [200, 358])
def test_results_that_wait_for_a_background_subagent_count_once(counted, billed, version):
    first, second = agents.result([A], [B, C], version=version), agents.result([C], earlier=[A, B], version=version)
    second |= {"modelUsage": first["modelUsage"]} | ({"model_usage_since_last_result": {}} if version == 358 else {})
    init, subagent = agents.init(version), agents.unstreamed(B, parent_tool_use_id="toolu_1")
    output = [init, *agents.streamed(A), *subagent, init, *agents.streamed(C), first, second]
    assert counted(output) == (*billed(A, B, C), EXACT)


@pytest.mark.parametrize(("version", "marks"), [(200, EXACT), (277, EXACT), (277, HIGH_MARK), (358, EXACT)])
@pytest.mark.parametrize("is_one_input", [False, True])
def test_a_resumed_session_counts_once(counted, billed, tmp_path, version, marks, is_one_input):
    side, other = (agents.Call(name, 30_000).but(cache_creation_input_tokens=0) for name in "xy")
    first = [agents.init(version), *agents.streamed(A), agents.result([A], [side], version=version)]
    totals = agents.result([B], [other], [A, side], version=version, suffix="[1m]")
    second = [agents.init(version), *agents.unstreamed(B), totals]
    if version == 200:  # whose totals start again
        totals["modelUsage"] = agents.result([B], version=version)["modelUsage"]
    if (version, marks) == (277, EXACT):  # only the transcript shows that the session was new
        agents.write_claude_transcript(tmp_path, "s", A, [A, side], B)
    calls = [A, side, B] if version == 200 else [A, side, B, other]
    assert counted(*([first + second] if is_one_input else [first, second])) == (*billed(*calls), marks)


def test_a_session_that_is_resumed_and_stopped_counts_its_messages(counted, billed):
    assert counted([*agents.streamed(A, B), agents.result([A, B])], agents.streamed(C))[:2] == billed(A, B, C)


def test_a_session_that_is_forked_or_from_another_run_counts_what_it_adds(counted, billed):
    assert counted([*agents.streamed(C), agents.result([C], earlier=[A, B, HAIKU])]) == (*billed(C), EXACT)


@pytest.mark.parametrize("version", [200, 358])
def test_json_after_stream_json_counts_once(counted, billed, version):
    first = [agents.init(version), *agents.streamed(A), agents.result([A], version=version)]
    second = agents.result([B], earlier=[A], version=version)
    second.pop("model_usage_since_last_result", None)
    assert counted(first, [second]) == (*billed(A, B), EXACT)


def json_result(*turn, **others):
    """What `--output-format json` prints."""
    line = agents.result(turn, **others)
    del line["model_usage_since_last_result"]
    return line


SIDE = agents.Call("x", 30_000).but(cache_creation_input_tokens=0)
PARENT = [A, B, [A, B, HAIKU]]
TRANSCRIPTS = {
    "resumed": {"s": [*PARENT, C]},
    "resumed again since": {"s": [*PARENT, C, [A, B, HAIKU, C, SIDE], agents.Call("d", 1)]},
    "forked": {"parent": PARENT, "s": [A, B, C], "other fork": [A, B, SIDE, [A, B, HAIKU, SIDE]]},
    "forked from one that went on": {"parent": [*PARENT, SIDE, [A, B, HAIKU, SIDE]], "s": [A, B, C]},
}


@pytest.mark.parametrize("is_json", [True, False], ids=["json", "older stream-json"])
@pytest.mark.parametrize("transcripts", TRANSCRIPTS.values(), ids=TRANSCRIPTS)
def test_the_transcript_shows_what_a_session_had_used_before(counted, billed, tmp_path, transcripts, is_json):
    for session, parts in transcripts.items():
        agents.write_claude_transcript(tmp_path, session, *parts)
    others = {"hidden": [SIDE], "earlier": [A, B, HAIKU]}
    stream = [agents.init(277), *agents.streamed(C), agents.result([C], version=277, **others)]
    assert counted([json_result(C, **others)] if is_json else stream) == (*billed(C, SIDE), EXACT)


def test_a_new_session_and_its_fork_count_once_in_one_run(counted, billed, tmp_path):
    agents.write_claude_transcript(tmp_path, "parent", *PARENT)
    agents.write_claude_transcript(tmp_path, "s", A, B, C)
    parent = json_result(A, B, hidden=[HAIKU]) | {"session_id": "parent"}
    assert counted([parent], [json_result(C, earlier=[A, B, HAIKU])]) == (*billed(A, B, HAIKU, C), EXACT)


@pytest.mark.parametrize("transcript", [[], [A, B], [A, [A, C], B]], ids=["none", "no parent", "other totals"])
def test_totals_that_may_hold_earlier_invocations_are_marked(counted, billed, caplog, tmp_path, transcript):
    if transcript:
        agents.write_claude_transcript(tmp_path, "s", *transcript)
    assert counted([json_result(B, earlier=[A])]) == (*billed(A, B), HIGH_MARK)
    assert "earlier invocations" in caplog.text


def test_the_api_marks_them_too_but_only_the_first_in_a_run(live):
    run = live.start(live.path)
    for usage in (json_result(B, earlier=[A]), json_result(C, earlier=[A, B]), json_result(A) | {"session_id": "new"}):
        live.post(f"/runs/{run['id']}/usage", format="claude-agent-sdk", usage=usage)
    marks = [entry["cost_estimated"] for entry in live.results(f"/runs/{run['id']}/usage")]
    assert marks == ["unknown_history", None, None]


def test_a_gateways_names_and_repeated_ids(counted, billed):
    output = [*agents.streamed(A, B), agents.result([A, B])]
    text = json.dumps(output).replace(A.id, "1").replace(B.id, "1").replace(f'"{A.model}": ', '"best": ')
    assert counted(json.loads(text)) == (*billed(A, B), EXACT)


def test_claude_codes_own_error_message_is_no_call(counted, billed):
    error = {"type": "assistant", "message": {"id": "e", "model": "<synthetic>", "usage": claude(0, 0)}}
    assert counted([*agents.streamed(A), error, agents.result([A])]) == (*billed(A), EXACT)


@pytest.mark.parametrize("is_resumed", [False, True])
def test_codex_counts_each_call_of_its_own_turn(counted, billed, tmp_path, is_resumed):
    agents.write_codex_session(tmp_path, [2, 1])
    output = agents.codex(agents.codex_completed(3 if is_resumed else 2))
    assert counted(output) == (*billed(*[agents.CODEX_CALL] * (1 if is_resumed else 2), format="openai"), EXACT)


def test_a_stopped_codex_counts_its_calls_and_is_marked(counted, billed, tmp_path):
    agents.write_codex_session(tmp_path, [1, 2], last_has_ended=False)
    assert counted(agents.codex()) == (*billed(*[agents.CODEX_CALL] * 2, format="openai"), SHORT_MARK)


def test_codex_pays_for_its_service_tier(counted, billed, tmp_path):
    agents.write_codex_session(tmp_path, [1], service_tier="priority")
    call = SimpleNamespace(model="gpt-5.4", usage=agents.CODEX_CALL.usage | {"service_tier": "priority"})
    assert counted(agents.codex(agents.codex_completed(1)))[:2] == billed(call, format="openai")
    assert billed(call, format="openai") > billed(agents.CODEX_CALL, format="openai")


def test_a_codex_total_that_its_calls_do_not_reach_is_marked(counted, billed, tmp_path):
    agents.write_codex_session(tmp_path, [1], last_has_ended=False)
    assert counted(agents.codex(agents.codex_completed(2))) == (*billed(agents.CODEX_CALL, format="openai"), SHORT_MARK)


def test_codex_is_reported_while_it_works(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    agents.write_codex_session(tmp_path, [1], last_has_ended=False)
    reader = Reader(None)
    assert [len(list(reader.read(line))) for line in agents.codex()] == [0, 0, 1]


@pytest.mark.parametrize(("tier", "marks"), [(["--service-tier", "default"], HIGH_MARK), ([], HIGH_MARK | SHORT_MARK)])
def test_without_its_session_file_codex_counts_the_threads_total_and_searches(counted, caplog, tier, marks):
    outputs = agents.codex(agents.codex_completed(1)), agents.codex(agents.CODEX_SEARCH, agents.codex_completed(2))
    assert counted(*outputs, options=["--model", "gpt-5", *tier]) == (401_000, Decimal("0.511"), marks)
    assert ("Give --service-tier" in caplog.text) == (not tier)
    assert "earlier invocations" in caplog.text


def test_a_codex_that_fails_with_no_figures_is_marked(live, report):
    assert report(lines(*agents.codex({"type": "turn.failed"})), "--model", "gpt-5") == (65, 0)
    assert live.results(f"/runs/{report.run['id']}/usage")[0]["cost_estimated"] == "incomplete"


def test_gemini_clis_sum_is_not_priced_as_one_long_call(counted):
    assert counted(agents.gemini_cli(300_000, "10:00")) == (301_000, Decimal("0.612"), {"summed"})


def test_each_invocation_of_gemini_cli_counts_once(counted):
    assert counted(agents.gemini_cli(9000, "10:00"), agents.gemini_cli(9000, "10:01"))[::2] == (20_000, EXACT)


def test_gemini_cli_is_marked_if_it_is_stopped_or_searches(counted):
    init, totals = agents.gemini_cli(9000, "10:00")
    assert counted([init, {"type": "tool_use", "tool_name": "google_web_search"}, totals])[::2] == (10_000, SHORT_MARK)
    reader = Reader(None)
    assert [report["incomplete"] for report in (*reader.read(init), *reader.finish())] == [True]
