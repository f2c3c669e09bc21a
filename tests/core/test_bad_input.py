import itertools
import json

import jsonschema
import pytest
from django.core.management import call_command

from apps.audit.models import AuditEntry
from apps.runs.models import Call, LedgerEntry, Run
from tests.policies.calls import publish

START = {"workflow": "core/review"}
REPORT = {"model": "opus", "tokens": 1}
LIMIT = {"kind": "tokens", "scope": "workspace", "period": "day", "maximum": 1}


def nested(depth):
    return b"[" * depth + b"]" * depth


def with_field(body, name, text):
    return json.dumps(body).encode()[:-1] + f', "{name}": '.encode() + text + b"}"


BAD_FIELDS = [
    *[("/runs", START, "workflow", value) for value in (None, 5, ["core/review"], "x" * 300)],
    *[("/runs", START, "id", value) for value in ("", "a b", "a\n", "é", "x" * 129, 5)],
    *[("/runs", START, "lease_seconds", value) for value in (4, 86_401, "60", 5.5, True)],
    *[("/runs", START, "runner", value) for value in ("a\0", 1)],
    ("/runs", START, "dry_run", "true"),
    ("/runs", START, "dryrun", True),
    *[("/runs/r/usage", REPORT, "tokens", value) for value in (-1, 10**12 + 1, 10**30, "1", 1.5, True, None)],
    *[("/runs/r/usage", REPORT, "model", value) for value in ("", "a\0", "x" * 201, None)],
    ("/runs/r/usage", {"model": "opus", "input_tokens": 1}, "output_tokens", None),
    ("/runs/r/usage", {"model": "opus", "input_tokens": 1}, "output_tokens", 10**12),
    ("/runs/r/usage", {"model": "opus", "input_tokens": 1, "output_tokens": 1}, "tokens", 2),
    ("/runs/r/usage", {"model": "opus", "input_tokens": 1, "output_tokens": 1}, "cache_read_tokens", 2),
    *[("/runs/r/calls", {"model": "opus"}, "estimated_tokens", value) for value in (-1, 10**13, "9")],
    ("/runs/r/calls", {"model": "opus"}, "estimate", 5),
    ("/runs/r/heartbeat", {}, "lease_seconds", 5),
    ("/runs/r/finish", {}, "outcome", "done"),
    ("/runs/r/finish", {"outcome": "failed"}, "message", "a\0"),
    ("/runs/r/usage/u/void", {}, "reason", "  "),
    *[("/batch", {}, "commands", value) for value in ({}, None, "x")],
    *[("/limits", LIMIT, "maximum", value) for value in (-1, 2**53, 10**400, "5", 1.5, True, None, [1])],
    *[("/limits", LIMIT, "warning_percent", value) for value in (0, 100, "80")],
    *[("/limits", LIMIT, "name", value) for value in ("", 5, "a\0", "a\nb", "x" * 201)],
    *[("/limits", LIMIT, "enabled", value) for value in ("no", 0, None)],
    ("/limits", LIMIT, "kind", "money"),
    ("/limits", LIMIT, "period", ""),
    ("/limits", LIMIT, "maximun", 5),
    ("/limits", LIMIT, "used", 0),
    *[("/projects", {}, "slug", value) for value in ("", "a/b", "Core", "..", "x" * 101, 5)],
    *[("/models", {"slug": "m"}, "matches", value) for value in ("m*", ["m"] * 51, {"a": 1})],
]


@pytest.fixture
def unchanged(api):
    api.report(api.start(id="r"), 1, "u")

    def state():
        return [list(model.objects.values()) for model in (Run, Call, LedgerEntry, AuditEntry)]

    before = state()
    yield
    assert state() == before


def test_a_bad_field_is_named(api, unchanged):
    for path, body, name, value in BAD_FIELDS:
        assert api.refused(400, "POST", path, body | {name: value})["attr"] == name, (path, value)


def test_a_bad_field_inside_another_is_named(api, unchanged):
    body = {"outcome": "completed", "report": REPORT | {"token": 1}}
    assert api.refused(400, "POST", "/runs/r/finish", body)["attr"] == "report.token"
    assert api.refused(400, "POST", "/models", {"slug": "m", "matches": ["a", 1]})["attr"] == "matches.1"


def test_a_bad_change_to_the_workspace_is_named(api, unchanged):
    for change in ({"timezone": "Mars/Olympus"}, {"timezone": "../etc"}, {"slug": "other"}, {"parallel_limit": 5}):
        assert api.refused(400, "PATCH", "/workspace", change)["attr"] == next(iter(change))


@pytest.mark.parametrize("path", ["/runs", "/limits", "/batch"])
def test_a_body_that_is_no_json_object_is_refused(api, unchanged, path):
    for body in (b"", b"{", b"[]", b"null", b'{"a": NaN}', b"\xff\xfe{\x00", b'{"name": "\\ud800"}', nested(10**5)):
        assert api.refused(400, "POST", path, body)["detail"]


def test_bounds_on_size_and_depth(api, unchanged):
    for status, path, body, attr in [
        (413, "/runs", with_field(START, "payload", b'"' + b"x" * 2**20 + b'"'), "payload"),
        (400, "/runs", with_field(START, "payload", nested(65)), "payload"),
        (400, "/runs", with_field(START, "payload", nested(10**6)), "payload"),
        (400, "/limits", with_field(LIMIT, "name", nested(500)), "name"),
        (400, "/limits", with_field(LIMIT, "name", nested(10**6)), "name"),
        (400, "/batch", b'{"commands": [' + b"0," * 4_000_000 + b"0]}", "commands"),
    ]:
        assert api.refused(status, "POST", path, body)["attr"] == attr


def test_what_is_within_the_bounds_is_taken(api):
    for payload in (nested(64), b'"' + b"[" * (2**20 - 2) + b'"', b'["\\"' + b"{" * 99 + b'"]'):
        api.expect(201, "POST", "/runs", with_field(START, "payload", payload))


def test_a_body_as_people_save_it_reads_like_a_clean_one(api):
    body = b'\xef\xbb\xbf{\r\n"kind": "tokens", "scope": "workspace", "period": "day",\r\n'
    body += b'"maximum": 2e7, "name": " Day "}\r\n'
    assert api.expect(201, "POST", "/limits/", body).items() >= {"maximum": 20_000_000, "name": "Day"}.items()


def test_a_bad_query_is_named(api):
    for query in (
        "/runs?status=done",
        "/runs?state=running",
        "/runs?status=running&status=failed",
        "/runs?project=%00",
        "/runs?page_size=1001",
        "/runs?cursor=99999999999999999999",
        "/runs/r?wait=nan",
        "/runs/r?wait=-1",
        "/limits?include_parents=maybe",
        "/audit?since=yesterday",
        "/audit?until=0001-01-01T00:00:00%2B14:00",
    ):
        assert api.refused(400, "GET", query)["attr"] == query.partition("?")[2].partition("=")[0]


def test_what_does_not_exist_is_a_json_404(api):
    for path in ("/nothing", "/runs/%00", "/runs/r", "/limits/" + "9" * 30, "/projects/none/workflows"):
        assert api.refused(404, "GET", path)["code"] == "not_found"
    assert api.refused(404, "DELETE", "/limits/" + "9" * 30)["code"] == "not_found"
    assert api.refused(405, "PUT", "/runs")["code"] == "method_not_allowed"


def test_the_schema_is_valid_and_describes_real_answers(api, client, tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yml")
    schema = client.get("/api/v1/schema").json()
    limit = api.limit(0, "parallel", "core")
    api.report(api.start(id="r", payload=[1]), 5)
    for path, operations in schema["paths"].items():
        url = path.replace("/limits/{id}", f"/limits/{limit['id']}").removeprefix("/api/v1")
        url = url.replace("/runs/{id}", "/runs/r").replace("{project}", "core").replace("{workflow}", "review")
        proposal = "?kind=cost&scope=workspace&period=day"
        url += {"/usage/suggestion": proposal, "/usage/replay": f"{proposal}&maximum=0"}.get(url, "")
        if "get" in operations and "{" not in url:
            (content,) = operations["get"]["responses"]["200"]["content"].values()
            jsonschema.validate(api.get(url), content["schema"] | {"components": schema["components"]})


def test_a_query_on_an_endpoint_that_takes_none_is_refused(api, unchanged):
    for method, path, body in [
        ("POST", "/runs", START),
        ("DELETE", "/projects/core", None),
        ("GET", "/runs/r/usage", None),
    ]:
        assert api.refused(400, method, f"{path}?dry_run=true", body)["attr"] == "dry_run"


def test_a_last_report_counts_once_however_its_usage_is_written(api):
    api.start(id="r")
    for usage in (b'{"prompt_tokens":5,"completion_tokens":2}', b'{ "completion_tokens": 2, "prompt_tokens": 5 }'):
        report = with_field({"model": "opus", "format": "openai"}, "usage", usage)
        assert (
            api.expect(200, "POST", "/runs/r/finish", with_field({"outcome": "completed"}, "report", report))["tokens"]
            == 7
        )


def test_the_schema_suits_a_generator_of_clients(client):
    schema = client.get("/api/v1/schema").json()
    shapes = schema["components"]["schemas"]
    assert shapes["RunAnswer"]["properties"]["tokens"] == {"type": "integer", "format": "int64"}
    assert shapes["RunStatus"]["type"] == "string"
    assert shapes["Limit"]["required"] == list(shapes["Limit"]["properties"])
    assert "(?" not in json.dumps(schema)
    assert set(schema["paths"]["/api/v1/runs"]["get"]["responses"]) == {"200", "400", "401", "403", "404", "503"}


def test_values_that_a_generator_would_hardly_find_break_nothing(api):
    publish(api)
    api.start(id="r")
    api.create("/models", slug="opus")
    limit = api.limit(5)
    requests = []
    for text in (b'"\\u0000"', b'"\\ud800"', b"1e999", b"-0", b"9" * 5000, b'{"\\u0000": []}'):
        refund = b'{"currency": "GBP", "amount": 1, "customer": ' + text + b"}"
        requests += [
            ("POST", "/runs", with_field(START | {"id": "same"}, "payload", text)),
            ("POST", "/decisions", with_field({"action": "refund.create"}, "attributes", refund)),
            ("POST", "/policies/refunds/test", with_field({"action": "refund.create"}, "attributes", refund)),
            ("PUT", "/config", b'{"projects": [{"slug": ' + text + b"}]}"),
            ("PUT", "/policies/other", b'{"actions": ["*"], "name": ' + text + b"}"),
            ("POST", f"/limits/{limit['id']}/increases", with_field({"until": "2027-03-20"}, "amount", text)),
        ]
        for name in ("session_id", "inputTokens"):
            usage = with_field({"modelUsage": {"opus": {"inputTokens": 1, "outputTokens": 1}}}, name, text)
            requests.append(("POST", "/runs/r/usage", with_field({"format": "claude-agent-sdk"}, "usage", usage)))
    for zone, day in itertools.product(("Pacific/Kiritimati", "Etc/GMT+12"), ("0001-01-01", "9999-12-31")):
        requests += [
            ("PATCH", "/workspace", {"timezone": zone}),
            ("POST", "/prices", {"model": "opus", "input": "1", "output": "1", "starts_on": day}),
            ("POST", "/runs/r/usage", REPORT),
            *(
                ("GET", f"/usage?{query}", None)
                for query in (f"since={day}", f"until={day}", f"since={day}&until={day}")
            ),
            *(
                ("POST", f"/limits/{limit['id']}/increases", {"amount": 1, "until": until})
                for until in (day, f"{day}T00:00:00+14:00", f"{day}T23:59:59-14:00")
            ),
        ]
    requests += [
        ("GET", path, None) for path in ("/decisions", "/policies/refunds/counters/refunded", "/audit", "/config")
    ]
    for request in requests:
        assert api.request(*request).status_code < 500, request
