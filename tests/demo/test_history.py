import random
from datetime import UTC, datetime, timedelta

import pytest

from apps.audit.models import AuditEntry
from apps.console.audit.exceptions.findings import Exceptions
from apps.core.errors import Conflict
from apps.demo.history import make_history
from apps.demo.tasks import ask_for_decisions, send_traffic
from apps.limits.meter import Reading
from apps.policies.models import Decision
from apps.runs.enforcement.recount import differences
from apps.runs.models import Intervention, LedgerEntry, Reason, Run
from apps.usage.sums import last_days
from apps.workspaces.locks import peek
from apps.workspaces.selectors import workspace_by_slug
from tests.api import Api
from tests.factories import WorkspaceFactory, operator

pytestmark = pytest.mark.sqlite  # the demo runs on nothing else


def assert_a_minute_shows_everything(api, clock):
    began = datetime.now(UTC)
    for _ in range(60):
        clock.shift(timedelta(seconds=1))
        send_traffic()
    ask_for_decisions()
    assert Decision.objects.filter(created_at__gt=began).exists()
    effects = Intervention.objects.filter(at__gt=began)
    assert {"held", "skipped", "stopped"} <= set(effects.values_list("effect", flat=True))
    assert effects.filter(effect="held", run__started_at__isnull=False).exists()
    assert Run.objects.filter(status="on_hold").count() < 10
    assert {limit["status"] for limit in api.results("/limits")} == {
        "under_limit",
        "near_limit",
        "at_limit",
        "not_active",
    }


@pytest.mark.parametrize(
    "start",
    [
        datetime(2027, 2, 1, 0, 0, 20, tzinfo=UTC),  # a day, a week and a month have just begun
        datetime(2027, 10, 31, 22, 30, tzinfo=UTC),  # all three are about to end, and the clocks have gone back
    ],
    ids=["beginning", "end"],
)
def test_the_demo_looks_right_on_any_day_and_stays_so(db, clock, settings, monkeypatch, start):
    settings.DEMO = True
    monkeypatch.setattr("apps.demo.tasks.chance", random.Random(0))
    clock.move_to(start)
    api = Api(make_history().key)

    assert start - LedgerEntry.objects.earliest("pk").counted_at > timedelta(days=31)
    times = list(LedgerEntry.objects.order_by("pk").values_list("recorded_at", flat=True))
    assert times == sorted(times)
    assert times[-1] <= start
    assert set(AuditEntry.objects.values_list("via", flat=True)) == {"page", "admin", "api", "command"}
    assert not Run.objects.filter(reason=Reason.LEASE_EXPIRED).exists()
    access = operator(workspace_by_slug("acme"))
    reading = Reading(access.workspace_id)
    assert [
        each.key for each in Exceptions(access, reading, last_days(reading, 30)).categories() if not each.total
    ] == []
    assert_a_minute_shows_everything(api, clock)
    clock.shift(timedelta(days=40))
    assert_a_minute_shows_everything(api, clock)
    assert differences(peek(workspace_by_slug("acme").pk)) == []


def test_it_is_never_made_in_a_real_installation(db, settings):
    with pytest.raises(Conflict):
        make_history()
    settings.DEMO = True
    WorkspaceFactory()
    with pytest.raises(Conflict):
        make_history()
