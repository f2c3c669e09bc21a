"""Each stated bound, at it and past it, on a real server that may take only so much more memory."""

import itertools
import json
import os
import re
import resource
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import httpx
import pytest

from tests.api import Api
from tests.console.forms import submit
from tests.people import member, signed_in
from tests.policies.calls import one_rule, publish, refunds
from tests.processes import new_installation

MIB = 2**20
HEADROOM = 256 * MIB
START = {"workflow": "core/review"}

pytestmark = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="capping memory takes Linux")


def processes_of(server):
    found = set()
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(ProcessLookupError):
            if os.getsid(int(entry.name)) == server.process.pid:
                found.add(int(entry.name))
    return found


@contextmanager
def capped_server():
    with new_installation() as installation:
        installation.environment["MALLOC_ARENA_MAX"] = "1"  # or what each thread has freed would still count
        server = installation.serve("--no-jobs", "--workers", "1")  # with no worker, nothing is ever delivered
        api = Api(installation.new_workspace(), server)
        api.workflow()
        api.start(id="first")
        publish(api)  # the server loads the library for conditions
        for pid in processes_of(server):
            taken = int(re.search(r"VmData:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())[1]) * 1024
            resource.prlimit(pid, resource.RLIMIT_DATA, (taken + HEADROOM,) * 2)
        yield installation, server, api


@pytest.fixture(scope="module")
def capped():
    with capped_server() as made:
        yield made


@pytest.fixture
def server(capped):
    """It must go on answering, with the same processes."""
    _, server, api = capped
    processes, logged = processes_of(server), len(server.log)
    yield server
    assert api.start()["directive"] == "go"
    assert processes_of(server) == processes, server.log[logged:]
    assert "Traceback" not in server.log[logged:]


@pytest.fixture
def api(capped, server):
    return capped[2]


@pytest.fixture
def fresh(capped, server):
    api = Api(capped[0].new_workspace(), server)
    api.workflow()
    return api


def raw(body, **texts):
    """JSON with these fields written as given."""
    fields = [f'"{name}": {json.dumps(value)}' for name, value in body.items()]
    return ("{" + ", ".join(fields + [f'"{name}": {text}' for name, text in texts.items()]) + "}").encode()


def text_of_size(size):
    return '"' + "x" * (size - 2) + '"'


def nested(depth):
    return '{"a":' * (depth - 1) + "{}" + "}" * (depth - 1)


def repeated(item, size=8 * MIB - 1000):
    return "[" + ",".join([item] * (size // (len(item) + 1))) + "]"


def many_keys():
    return "{" + ",".join(f'"{number:x}":0' for number in range(800_000)) + "}"


def counters(count, **fields):
    return [{"name": f"c{n}", "measure": "count", "window_seconds": 1} | fields for n in range(count)]


def names(count):
    return [f"n{number}" for number in range(count)]


def starting(**fields):
    return "POST", "/runs", START | fields


def on_a_run(api, step, **fields):
    return "POST", f"/runs/{api.start()['id']}/{step}", fields


def drafting(**fields):
    return "PUT", "/policies/draft", {"actions": ["*"]} | fields


def with_condition(source):
    return drafting(**one_rule(source))


def with_limit(api, **fields):
    """On a new workflow, so that it meets no other."""
    subject = f"core/{api.workflow(f'core/w{next(_numbers)}')['slug']}"
    return "POST", "/limits", {"kind": "tokens", "scope": "workflow", "subject": subject, "period": "day"} | fields


def increasing(api, days):
    limit = api.expect(201, *with_limit(api, maximum=1))
    until = datetime.now(UTC) + timedelta(days=days, minutes=-5)
    return "POST", f"/limits/{limit['id']}/increases", {"amount": 1, "until": until.isoformat()}


def days_of_usage(days):
    return "GET", f"/usage?since=2026-01-01&until={date(2026, 1, 1) + timedelta(days=days - 1):%F}", None


_numbers = itertools.count()
REPLAY = "/usage/replay?kind=tokens&scope=workspace&period=day&maximum=1"

# Each bound: the most that is taken, a request of a given size, and what the refusal of one more says.
BOUNDS = {
    "body": (8 * MIB, lambda api, n: ("POST", "/runs", raw(START).ljust(n)), "8 MiB"),
    "payload": (MIB, lambda api, n: ("POST", "/runs", raw(START, payload=text_of_size(n))), "payload: .*1 MiB"),
    "payload depth": (64, lambda api, n: ("POST", "/runs", raw(START, payload=nested(n))), "payload: .*64 deep"),
    "attributes": (
        MIB,
        lambda api, n: ("POST", "/decisions", raw({"action": "a"}, attributes=f'{{"a":{text_of_size(n - 6)}}}')),
        "attributes: .*1 MiB",
    ),
    "attributes depth": (
        64,
        lambda api, n: ("POST", "/decisions", raw({"action": "a"}, attributes=nested(n))),
        "attributes: .*64 deep",
    ),
    "id": (128, lambda api, n: starting(id="i" * n), "id: .*128"),
    "lease": (86_400, lambda api, n: starting(lease_seconds=n), "lease_seconds: .*86400"),
    "tokens": (10**12, lambda api, n: on_a_run(api, "usage", model="m", tokens=n), "tokens: .*1000000000000"),
    "tokens in parts": (
        10**12,
        lambda api, n: on_a_run(api, "usage", model="m", input_tokens=n - 1, output_tokens=1),
        "tokens: .*1,000,000,000,000",
    ),
    "a provider's tokens": (
        10**12,
        lambda api, n: on_a_run(api, "usage", model="m", format="openai", usage={"prompt_tokens": n}),
        "usage.*1,000,000,000,000",
    ),
    "estimate": (10**12, lambda api, n: on_a_run(api, "calls", model="m", estimated_tokens=n), "estimated_tokens: "),
    "message": (10_000, lambda api, n: on_a_run(api, "finish", outcome="failed", message="m" * n), "message: .*10000"),
    "batch": (
        1000,
        lambda api, n: ("POST", "/batch", {"commands": [{"op": "start"} | START] * n}),
        "commands: .*1,000",
    ),
    "maximum": (2**53 - 1, lambda api, n: with_limit(api, maximum=n), "maximum: .*9,007,199,254,740,991"),
    "cost maximum": (10**9, lambda api, n: with_limit(api, kind="cost", maximum=str(n)), r"maximum: .*\$1,000,000,000"),
    "rate": (1000, lambda api, n: ("PUT", "/fallback-rate", {"rate": str(n)}), r"rate: .*\$1,000"),
    "increase": (366, increasing, "until: .*a year"),
    "name": (200, lambda api, n: ("PATCH", "/projects/core", {"name": "n" * n}), "name: .*200"),
    "slug": (100, lambda api, n: ("POST", "/projects", {"slug": "s" * n}), "slug: .*100"),
    "policy slug": (100, lambda api, n: ("PUT", "/policies/" + "s" * n, refunds()), "slug: .*100"),
    "patterns": (50, lambda api, n: ("POST", "/models", {"slug": f"m{n}", "matches": names(n)}), "matches: .*50"),
    "page": (1000, lambda api, n: ("GET", f"/runs?page_size={n}", None), "page_size: .*1000"),
    "days of usage": (366, lambda api, n: days_of_usage(n), "366"),
    "replayed runs": (1000, lambda api, n: ("GET", f"{REPLAY}&runs={n}", None), "runs: .*1000"),
    "condition": (1000, lambda api, n: with_condition(f"action == '{'a' * (n - 12)}'"), "rules.0.when: .*1,000"),
    "brackets": (16, lambda api, n: with_condition("(" * n + "true" + ")" * n), "rules.0.when: .*16"),
    "counters": (20, lambda api, n: drafting(counters=counters(n)), "counters: .*20"),
    "rules": (
        50,
        lambda api, n: drafting(rules=[{"name": name, "when": "true", "effect": "block"} for name in names(n)]),
        "rules: .*50",
    ),
    "actions": (50, lambda api, n: drafting(actions=names(n)), "actions: .*50"),
    "group_by": (5, lambda api, n: drafting(counters=counters(1, group_by=names(n))), "group_by: .*5"),
    "window": (366 * 86_400, lambda api, n: drafting(counters=counters(1, window_seconds=n)), "window_seconds: "),
    "expiry": (
        7 * 86_400,
        lambda api, n: ("POST", "/decisions", {"action": "a", "managed": True, "expires_in_seconds": n}),
        "expires_in_seconds: .*604800",
    ),
    "changes in a file": (
        2500,
        lambda api, n: ("PUT", "/config?dry_run=true", {"projects": [{"slug": slug} for slug in names(n)]}),
        "2,500",
    ),
}


def complaint(response):
    assert response.status_code in (400, 409, 413), response.text[:500]
    assert len(response.content) < 2000
    return "{attr}: {detail}".format_map(response.json()["errors"][0])


@pytest.mark.parametrize("bound", BOUNDS)
def test_the_most_is_taken_and_one_more_is_refused_by_name(api, bound):
    most, request_of, words = BOUNDS[bound]
    assert re.search(words, complaint(api.request(*request_of(api, most + 1))))
    response = api.request(*request_of(api, most))
    assert response.status_code < 300, response.text[:500]


REPORT = {"model": "m", "format": "openai"}
# Each is within 8 MiB, and would take far more than that once it was all read.
FLOODS = {
    "commands": lambda: ("POST", "/batch", raw({}, commands=repeated("{}")), "commands"),
    "payload": lambda: ("POST", "/runs", raw(START, payload=repeated("[]")), "payload"),
    "brackets": lambda: ("POST", "/runs", raw(START, payload="[" * 4 * 10**6 + "]" * 4 * 10**6), "payload"),
    "digits": lambda: ("POST", "/runs", raw(START, lease_seconds="9" * 8 * 10**6), "lease_seconds"),
    "fields of a run": lambda: ("POST", "/runs", many_keys().encode(), "no such field"),
    "fields of a limit": lambda: ("POST", "/limits", many_keys().encode(), "no such field"),
    "patterns": lambda: ("POST", "/models", raw({"slug": "m"}, matches=repeated("{}")), "matches"),
    "usage": lambda: ("POST", "/runs/first/usage", raw(REPORT, usage=f'{{"a":{repeated("{}")}}}'), "usage"),
    "actions": lambda: ("PUT", "/policies/p", raw({}, actions=repeated('"ab"')), "actions"),
    "condition": lambda: (*with_condition("(" * 8 * 10**6), "rules: .*1 MiB"),
    "supplied counters": lambda: (
        "POST",
        "/policies/refunds/test",
        raw({"action": "a"}, counters=many_keys()[: 7 * 10**6].rpartition(",")[0].replace(":0", ":{}") + "}"),
        "counters",
    ),
    "entries of a file": lambda: ("PUT", "/config", raw({}, projects=repeated("{}")), "200,000 values"),
    "fields of a file": lambda: ("PUT", "/config", many_keys().encode(), "200,000 values"),
    "changes in a file": lambda: ("PUT", "/config", {"projects": [{"slug": s} for s in names(99_000)]}, "at most"),
    "depth of a file": lambda: ("PUT", "/config", raw({}, projects=nested(10**5)), "projects"),
}


@pytest.mark.parametrize("flood", FLOODS)
def test_a_flood_is_refused_by_name(api, flood):
    *request, words = FLOODS[flood]()
    assert re.search(words, complaint(api.request(*request)))


def test_large_bodies_do_not_pile_up(api):
    for _ in range(HEADROOM // (8 * MIB) + 1):
        api.refused(400, "POST", "/runs", raw(START, typo=text_of_size(8 * MIB - 100)))


def test_a_full_batch_of_large_payloads_is_taken(api):
    results = api.batch(*[{"op": "start", "payload": "x" * (MIB - 200)} | START] * 8)
    assert [result["status"] for result in results] == [201] * 8


def test_a_chunked_body_has_the_same_bound(api, server):
    def send(size):
        body = raw(START).ljust(size)
        return server.client(api.key).post("/runs", content=(body[at : at + MIB] for at in range(0, size, MIB)))

    assert send(8 * MIB).status_code == 201
    assert "8 MiB" in complaint(send(8 * MIB + 1))


@pytest.mark.parametrize("path", ["/api/v1/runs", "/accounts/login/"])
@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_without_end_is_not_read_to_its_end(api, server, path, chunked):
    sent = 0

    def gigabyte():
        nonlocal sent
        for sent in range(1024):  # noqa: B007
            yield b" " * MIB

    headers = {"Authorization": f"Bearer {api.key}"} | ({} if chunked else {"Content-Length": str(1024 * MIB)})
    with suppress(httpx.NetworkError, httpx.RemoteProtocolError):  # the server may hang up while this still sends
        response = httpx.post(server.url + path, content=gigabyte(), headers=headers, timeout=60, trust_env=False)
        assert response.status_code == 413
    assert sent < 100


@pytest.mark.parametrize(
    ("most", "words", "request_of"),
    [
        (20, "20 webhooks", lambda n: ("POST", "/webhooks", {"url": "https://hooks.invalid/"})),
        (
            200,
            "200 recipients",
            lambda n: ("POST", "/alert-recipients", {"channel": "email", "address": f"a{n}@example.com"}),
        ),
        (10, "10 thresholds", lambda n: ("POST", "/alert-thresholds", {"percent": n + 1})),
        (200, "200 policies", lambda n: ("PUT", f"/policies/p{n}", {"actions": ["*"]})),
    ],
    ids=["webhooks", "recipients", "thresholds", "policies"],
)
def test_a_workspace_holds_only_so_many(fresh, most, words, request_of):
    for number in range(most):
        fresh.expect(201, *request_of(number))
    assert words in complaint(fresh.request(*request_of(most)))


def test_a_workspace_publishes_200_counters_and_sends_30_tests(fresh):
    for slug in names(10):
        publish(fresh, {"actions": ["*"], "counters": counters(20)}, slug)
    fresh.expect(201, *drafting(counters=counters(1)))
    assert "200" in complaint(fresh.request("POST", "/policies/draft/publish"))

    test = f"/alert-recipients/{fresh.create('/alert-recipients', channel='email', address='a@example.com')['id']}/test"
    for _ in range(30):
        fresh.create(test)
    assert "30" in complaint(fresh.request("POST", test))


def test_a_query_and_headers_are_bounded(api, server):
    http = server.client(api.key)
    assert "parameters" in complaint(http.get("/runs?" + "&".join(["a"] * 20_000)))
    assert "no such field" in complaint(http.get("/runs?" + "a" * 60_000))
    assert http.get("/runs?project=" + "a" * 60_000).json()["results"] == []
    assert http.get("/runs", headers={"X-Long": "a" * 60_000}).status_code == 200
    assert http.get("/runs", headers={"Authorization": "Bearer " + "a" * 60_000}).status_code == 401
    assert http.get("/runs", headers={f"X-{number}": "a" for number in range(200)}).status_code == 431
    with suppress(httpx.NetworkError):  # the server may hang up while this still sends
        assert http.get("/runs", headers={"X-Long": "a" * MIB}).status_code == 431


@pytest.fixture
def sign_in(server):
    """Sends the sign-in form, which anyone may, with more in it."""
    with httpx.Client(base_url=server.url, timeout=60, trust_env=False) as browser:
        browser.get("/accounts/login/")
        form = {"csrfmiddlewaretoken": browser.cookies["csrftoken"], "login": "", "password": ""}
        yield lambda more, **options: browser.post("/accounts/login/", data=form | more, **options)


def test_a_form_is_bounded(sign_in):
    assert sign_in({"more": "x" * (8 * MIB - 1000)}).status_code == 200
    assert sign_in({"more": ["x"] * 9990}).status_code == 200
    for more, words in (({"more": "x" * 8 * MIB}, "8 MiB"), ({"more": ["x"] * 10_001}, "10,000 fields")):
        response = sign_in(more)
        assert (response.status_code, words in response.text) == (413, True)


def test_no_page_takes_an_upload(sign_in):
    response = sign_in({}, files={"file": b"x"})
    assert (response.status_code, "takes no files" in response.text) == (413, True)


class TestOnAServerOfItsOwn:
    """The floods leave holes in the shared server's heap, which count against its cap."""

    @pytest.fixture(scope="class")
    @classmethod
    def capped(cls):
        with capped_server() as made:
            yield made

    @pytest.mark.slow
    @pytest.mark.sqlite  # once is enough for a gibibyte
    @pytest.mark.parametrize(
        ("most", "payload", "at_once"), [(100_000, None, 1000), (1024, "x" * (MIB - 2), 4)], ids=["runs", "bytes"]
    )
    def test_a_queue_holds_its_most_and_then_skips(self, fresh, most, payload, at_once):
        fresh.limit(0, "parallel", "core")
        for _ in range(most // at_once):
            results = fresh.batch(*[{"op": "start", "payload": payload} | START] * at_once)
            assert {result["body"]["status"] for result in results} == {"on_hold"}
        assert fresh.start(payload=payload)["reason"] == "queue_full"


def test_the_largest_policy_can_be_saved_from_its_editor(workspace):
    when = " && ".join(f"attributes.a{number} == {number}" for number in range(10))
    rules = [{"name": name, "when": when, "effect": "block"} for name in names(50)]
    Api.of(workspace).expect(201, *drafting(counters=counters(20), rules=rules))
    assert submit(signed_in(member(workspace)), "/w/acme/policies/draft/edit/", name="Large").status_code == 302
