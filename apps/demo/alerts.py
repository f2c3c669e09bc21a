"""The sample company's alerts."""

from apps.accounts import mail
from apps.alerts.models import Recipient
from apps.alerts.services import create_recipient, create_threshold
from apps.alerts.watching import look_ahead
from apps.limits.matrix import Period
from apps.limits.models import Limit
from apps.projects.selectors import project_by_slug
from apps.workspaces.access import Access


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
    look_ahead(admin.workspace_id)
