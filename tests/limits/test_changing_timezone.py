"""The ledger is summed before the lock is taken. Only what came in between is added under it."""

import pytest
from django.urls import reverse

from apps.runs.enforcement import recount
from apps.workspaces import locks
from tests.people import member, signed_in


@pytest.mark.parametrize("door", ["api", "page", "admin"])
def test_only_the_newer_entries_are_read_under_the_lock(api, workspace, clock, monkeypatch, door):
    def recount_usage(meter, entries, real=recount._recount_usage):
        is_locked = locks._held.get() is not None
        read.append((is_locked, entries.count()))
        real(meter, entries)
        if not is_locked:
            api.report(run, 3)

    limit, run, read = api.limit(10**6), api.start(lease_seconds=86_400), []
    api.report(run, 1000)
    clock.shift(4 * 3600)  # it is now tomorrow in Tokyo
    api.report(run, 20)
    values = {"name": "Acme", "timezone": "Asia/Tokyo", "week_start": "sunday", "on_check_failure": "allow"}
    with monkeypatch.context() as patch:
        patch.setattr(recount, "_recount_usage", recount_usage)
        if door == "api":
            api.patch("/workspace", timezone="asia/tokyo")
        else:
            page, admin = reverse("settings", args=["acme"]), f"/admin/workspaces/workspace/{workspace.pk}/change/"
            browser = signed_in(member(workspace))
            assert browser.post(page if door == "page" else admin, values).status_code == 302
    assert (read, api.used(limit)) == ([(False, 3), (True, 1)], 23)
