"""What takes long in a large workspace is done before its lock is taken."""

import pytest
from django.db import connection

from apps.limits.configuration import Configuration
from apps.policies.published import Published
from apps.runs.enforcement import recount
from apps.workspaces.locks import locked, peek
from tests.policies.calls import publish

pytestmark = pytest.mark.django_db(transaction=True)


def test_a_new_configuration_is_compiled_once_and_without_the_lock(api, workspace, monkeypatch):
    def spy(compiled):
        def compile(*arguments, real=compiled.__init__):
            found.append((compiled, connection.in_atomic_block))
            real(*arguments)

        monkeypatch.setattr(compiled, "__init__", compile)

    publish(api)
    with locked(workspace.pk) as lock:
        lock.config_version += 1  # as after an edit by another process
    found = []
    spy(Configuration)
    spy(Published)
    for _ in range(2):
        api.start()
        api.create("/decisions", action="other", attributes={})
    assert sorted(found, key=str) == [(Configuration, False), (Published, False)]


def test_stale_totals_are_rebuilt_with_only_the_newest_entries_summed_under_the_lock(api, workspace, monkeypatch):
    def recount_usage(meter, ledger, real=recount._recount_usage):
        summed.append((ledger.count(), connection.in_atomic_block))
        real(meter, ledger)

    limit, run, summed = api.limit(100), api.start(), []
    api.report(run, 100)
    with locked(workspace.pk) as lock:
        lock.totals_stale = True
    with monkeypatch.context() as patch:
        patch.setattr(recount, "_recount_usage", recount_usage)
        assert api.start()["reason"] == "limit_full"
    assert summed == [(2, False), (0, True)]
    assert (api.used(limit), peek(workspace.pk).totals_stale) == (100, False)
