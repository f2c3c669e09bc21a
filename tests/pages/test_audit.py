import csv
import hashlib
import io
import json

import pytest

from apps.audit.models import ChainHead
from tests.api import Api
from tests.pages.world import text_of


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", '=HYPERLINK("x","é")'])
def test_exported_cells_stay_text(admin, workspace, name):
    Api.of(workspace, name=name).limit(1, name=name)
    content = admin.get("/w/acme/audit/export.csv?entity_type=usage_limit").getvalue()
    (row,) = csv.DictReader(io.StringIO(content.decode("utf-8-sig")))
    assert row["entity_name"] == row["actor"] == f"'{name}"
    assert json.loads(row["after"])["name"] == name
    assert f"{row['chain_head_number']}:{row['chain_head_digest']}" == str(ChainHead.objects.get())


def test_an_export_can_be_verified_as_the_manual_says(admin, api, monkeypatch):
    monkeypatch.setattr("apps.console.audit.export._ROWS_AT_ONCE", 3)
    api.edit(api.limit(1, name="Café"), maximum=2)
    download = admin.get("/w/acme/audit/export.jsonl")
    api.limit(3, period="week")  # after the head was taken
    digest = ""
    for line in text_of(download).splitlines():
        entry = json.loads(line)
        stated, head = entry.pop("digest"), (entry.pop("chain_head_number"), entry.pop("chain_head_digest"))
        digest = hashlib.sha256(
            (digest + json.dumps(entry, sort_keys=True, separators=(",", ":"))).encode()
        ).hexdigest()
        assert digest == stated
    assert (entry["number"], digest) == head
    assert entry["after"]["maximum"] == 2


def test_dates_are_whole_days_in_the_workspaces_timezone(admin, api, clock):
    api.patch("/workspace", timezone="Asia/Tokyo")
    api.limit(1, name="Before midnight")
    clock.shift(3 * 3600)
    api.limit(1, period="week", name="At midnight")

    def found(**query):
        context = admin.get("/w/acme/audit/", {"entity": "MIDNIGHT", **query}).context
        return [row.entry.entity_name for row in context["entries"]]

    assert found(until="2027-03-17") == ["Before midnight"]
    assert found(since="2027-03-18") == ["At midnight"]
    assert found(actor="nobody") == []


def test_a_mistaken_filter_is_never_ignored_silently(admin):
    assert "is not applied" in text_of(admin.get("/w/acme/audit/?since=03/04/2027"))
    assert admin.get("/w/acme/audit/export.csv?since=03/04/2027").status_code == 400
