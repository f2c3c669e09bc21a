import random
from contextlib import suppress

from celery import shared_task

from apps.core.errors import Forbidden, NotAuthenticated, NotFound
from apps.demo import catalogue
from apps.demo.company import Company
from apps.demo.traffic import Runners
from apps.workspaces.selectors import workspace_by_slug

chance = random.Random()


@shared_task
def send_traffic() -> None:
    company = Company(workspace_by_slug(catalogue.WORKSPACE))
    with suppress(NotAuthenticated):  # a visitor has revoked the key, which ends the traffic as it would anyone's
        runners = Runners(company.use_key(catalogue.RUNNER_KEY), chance)
        runners.make_large_runs()
        runners.live_second()


@shared_task
def ask_for_decisions() -> None:
    with suppress(NotAuthenticated, Forbidden, NotFound):  # likewise, or has taken the approver's role away
        Company(workspace_by_slug(catalogue.WORKSPACE)).ask_for_decisions(chance)
