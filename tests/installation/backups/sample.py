"""An installation in the middle of its work, and what must be true of every copy of it."""

import json
from zipfile import ZipFile

from tests.policies import calls

# Spacing, order, escapes and numbers that no parser would give back, and what COPY and JSON Lines must escape.
PAYLOAD = (
    '{"z": 1e999,\r\n\t"a" :[1.10, 12345678901234567890123], "nul":"\\u0000 \\\\N \\\\. \\n", "é": "🙂\u2028"}'.encode()
)


def furnish(api, webhook_url):
    """Returns the secret of the webhook, which is off and has events waiting."""
    api.workflow()
    api.limit(1, "parallel", "core")
    api.limit(5000, period="run")
    api.limit(10**6, period="month")
    api.delete(f"/limits/{api.limit(1, period='day')['id']}")
    webhook = api.create("/webhooks", url=webhook_url, event_types=["run.released"], enabled=False)

    done = api.start(id="done")
    running = api.start(id="running", lease_seconds=600)
    api.report(done, 700, "c1")
    api.finish(done)
    api.call(running, "open", estimate=300)
    api.expect(201, "POST", "/runs", b'{"workflow": "core/review", "id": "first", "payload": %s}' % PAYLOAD)
    api.start(id="second")

    calls.publish(api)
    calls.report(api, calls.refund(api, 100, id="settled"))
    calls.refund(api, 20, id="held")
    return webhook["secret"]


def assert_work_goes_on(api):
    """Through a server on the copy, with the original's key."""
    runs = [{"id": id} for id in ("done", "running", "first", "second")]
    assert api.statuses(runs) == ["completed", "running", "on_hold", "on_hold"]
    assert PAYLOAD in api.request("GET", "/runs/first").content
    assert api.report(runs[0], 700, "c1")["tokens"] == 700
    assert api.report(runs[1], 40, "open")["tokens"] == 40
    api.finish(runs[1])
    assert api.statuses(runs[2:]) == ["running", "on_hold"]
    assert api.start()["queue_position"] == 2

    assert calls.standing(api)[1] == 20
    assert calls.report(api, {"id": "held"})["state"] == "settled"
    assert calls.standing(api)[1] == 0

    # The newest limit was removed, and its id must not be given to another.
    removed = next(entry for entry in api.results("/audit?entity_type=usage_limit") if entry["action"] == "removed")
    assert api.limit(10**6, period="week")["id"] > removed["entity_id"]


def contents(backup):
    """Each table's rows and last id, in a form that does not depend on the database."""
    with ZipFile(backup) as archive:
        tables = json.loads(archive.read("manifest.json"))["tables"]
        return {
            name: (
                sorted(_comparable(json.loads(line)) for line in archive.open(f"tables/{name}.jsonl")),
                table["last_id"] or None,
            )
            for name, table in tables.items()
        }


def rows(backup):
    """What a restore leaves as it was: all but the counters of ids."""
    return {
        name: table_rows for name, (table_rows, _) in contents(backup).items() if name != "workspaces_workspacelock"
    }


def _comparable(row):
    """PostgreSQL spaces and orders the JSON in a JSON field in its own way."""
    return json.dumps([json.loads(cell) if str(cell)[:1] in ("{", "[") else cell for cell in row], sort_keys=True)


def rewritten(backup, path, change):
    """A copy with sound checksums. `change` is given the manifest and the members, to alter."""
    with ZipFile(backup) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members.pop("manifest.json"))
    change(manifest, members)
    with ZipFile(path, "w") as archive:
        for name, content in (members | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)
    return path
