import csv
import io
import json
import subprocess
import sys

import pytest

from apps.audit.models import ChainHead
from tests.api import Api
from tests.console.world import text_of


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", '=HYPERLINK("x","é")'])
def test_exported_cells_stay_text(admin, workspace, name):
    Api.of(workspace, name=name).limit(1, name=name)
    content = admin.get("/w/acme/audit/export.csv?entity_type=usage_limit").getvalue()
    (row,) = csv.DictReader(io.StringIO(content.decode("utf-8-sig")))
    assert row["entity_name"] == row["actor"] == f"'{name}"
    assert json.loads(row["after"])["name"] == name
    assert f"{row['chain_head_number']}:{row['chain_head_digest']}" == str(ChainHead.objects.get())


def test_an_export_can_be_verified_as_the_manual_says(admin, api, monkeypatch, settings):
    monkeypatch.setattr("apps.console.audit.export._ROWS_AT_ONCE", 3)
    api.edit(api.limit(1, name="Café"), maximum=2)
    download = admin.get("/w/acme/audit/export.jsonl")
    api.limit(3, period="week")  # after the head was taken
    script = (settings.BASE_DIR / "docs" / "auditors.md").read_text().split("```python")[1].split("```")[0]

    def verify(lines):
        result = subprocess.run([sys.executable, "-c", script], input="".join(lines), capture_output=True, text=True)
        return result.stdout + result.stderr

    lines = text_of(download).splitlines(keepends=True)
    assert json.loads(lines[-1])["after"]["maximum"] == 2
    assert f"Intact up to entry {len(lines)}" in verify(lines)
    assert "ends before the chain's head" in verify(lines[:-1])
    assert "breaks at entry" in verify([*lines[:-1], lines[-1].replace('"maximum": 2', '"maximum": 1')])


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
