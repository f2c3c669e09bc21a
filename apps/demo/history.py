"""Lives through the sample company's last month, with the real services and engine and the clock set back."""

import random
import secrets
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from itertools import count
from typing import NamedTuple
from zoneinfo import ZoneInfo

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.db import transaction

from apps.core import clock
from apps.core.errors import Conflict
from apps.demo import alerts, catalogue, policies
from apps.demo.company import Company
from apps.demo.traffic import Runners
from apps.usage.services import roll_up
from apps.workspaces.models import User, Workspace
from apps.workspaces.permissions import ADMINS

_DAYS = 32
_ZONE = ZoneInfo("Europe/London")
_BUSY_HOURS = (1, 9, 13, 17)
_LIVE_SECONDS = 45  # so that the first page already shows runs waiting, skipped and stopped


class Credentials(NamedTuple):
    password: str
    key: str


@transaction.atomic
def make_history() -> Credentials:
    if not settings.DEMO or Workspace.objects.exists() or User.objects.exists():
        raise Conflict("The demo needs an installation of its own. Start it with: runcap serve --demo")
    now, chance = clock.now(), random.Random(1)
    today = now.astimezone(_ZONE).date()
    live_from = now - timedelta(seconds=_LIVE_SECONDS)

    def at(days_ago: int, hour: int) -> datetime:
        moment = datetime.combine(today - timedelta(days=days_ago), time(hour), _ZONE)
        return moment.astimezone(UTC) + timedelta(seconds=chance.randrange(3000))

    with clock.set_to(at(_DAYS + 1, 14)):
        User.objects.create_superuser(catalogue.OPERATOR)
        company = Company.found(catalogue.WORKSPACE, "Acme", _ZONE.key, parallel_limit=8)
        company.set_up()
        policies.set_up(company.person())
        alerts.set_up(company.person())
        Company.found("acme-labs", "Acme Labs", "America/New_York", parallel_limit=4)
        runners = Runners(company.use_key(catalogue.RUNNER_KEY), chance)

    changes, numbers = company.changes(), count(4100)
    for days_ago in range(_DAYS, -1, -1):
        for hour in _BUSY_HOURS:
            moment = at(days_ago, hour)
            if moment > live_from - timedelta(hours=1):
                break
            with clock.set_to(moment - timedelta(minutes=7)):
                for change in [change for day, change in changes if (day, 13) == (days_ago, hour)]:
                    change()
                    runners = Runners(company.use_key(catalogue.RUNNER_KEY), chance)
                if hour == 9:
                    company.ask_for_decisions(chance)
            _busy_spell(runners, moment, chance, numbers)

    for second in range(0, _LIVE_SECONDS, 2):
        with clock.set_to(live_from + timedelta(seconds=second)):
            runners.make_large_runs()
            runners.live_second()
            if second % 10 == 0:
                company.ask_for_decisions(chance)
    roll_up()
    alerts.add_recipients(company.person())

    password = secrets.token_hex(8)
    User.objects.filter(is_key=False).update(password=make_password(password))
    return Credentials(password, company.add_key("Demo", ADMINS))


def _busy_spell(runners: Runners, moment: datetime, chance: random.Random, numbers: Iterator[int]) -> None:
    """Runs arrive over a few minutes, and are seen to their ends."""
    jobs = list(catalogue.JOBS.values())
    at_work = moment.astimezone(_ZONE).weekday() < 5
    for tick in count():
        arriving = chance.randint(3, 7) if at_work else chance.randint(1, 3)
        arrivals = chance.choices(jobs, [job.weight for job in jobs], k=arriving if tick < 2 else 0)
        with clock.set_to(moment):
            if not runners.tick([(job, next(numbers)) for job in arrivals], pace=1):
                return
        moment += timedelta(seconds=chance.uniform(15, 70))
