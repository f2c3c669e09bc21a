"""The sample company's alerts."""

from apps.accounts import mail
from apps.alerts.models import Recipient
from apps.alerts.services import create_recipient, create_threshold
from apps.alerts.watching import look_ahead
from apps.demo.costs import add_limit
from apps.limits.matrix import Mode, Period, Scope
from apps.limits.meter import Reading
from apps.limits.models import Limit
from apps.limits.services import update_limit
from apps.projects.selectors import project_by_slug
from apps.usage.forecast import forecasts
from apps.workspaces.access import Access
from apps.workspaces.editing import editing


def set_up(admin: Access) -> None:
    create_threshold(admin, percent=95)
    for limit in Limit.objects.filter(workspace_id=admin.workspace_id, period=Period.MONTH, workflow=None):
        create_threshold(admin, percent=50, limit_id=limit.pk)


def add_recipients(admin: Access) -> None:
    """Last of all, so that the month's alerts are not queued for them."""
    if not mail.is_set_up():  # sample addresses must not be sent real mail
        email, payments = Recipient.Channel.EMAIL, project_by_slug(admin, "payments")
        create_recipient(admin, channel=email, address="finance@example.com", name="Finance")
        create_recipient(admin, channel=email, address="payments@example.com", name="Payments team", project=payments)
    _try_a_tight_limit(admin)
    look_ahead(admin.workspace_id)


def _try_a_tight_limit(admin: Access) -> None:
    """Sized from its own forecast, so that it is heading to fill whichever day of the month this is."""
    with editing(admin) as admin:
        limit = add_limit(admin, Scope.PROJECT, "support", Period.MONTH, 10**9, mode=Mode.MONITOR)
        reading = Reading(admin.workspace_id)
        expected = forecasts(reading, reading.standings([reading.configuration.caps[limit.pk]]))[limit.pk].expected
        update_limit(admin, limit.pk, maximum=max(round((expected or 0) * 2 // 3, -5), 10**5))
