from collections.abc import Sequence
from typing import Any

from apps.accounts import mail
from apps.alerts import channels, selectors, services
from apps.alerts.models import Notification, Recipient, Threshold
from apps.console import menus
from apps.console.alerts.forms import RecipientChanges, RecipientForm, ThresholdForm
from apps.console.events.forms import DeliveryFilters
from apps.limits.meter import Reading
from apps.limits.selectors import may_edit
from apps.projects.selectors import visible_projects
from apps.ui import paging
from apps.ui.form_views import ConfirmPage, EditPage, FormPage, PageWithButton
from apps.ui.navigation import Link
from apps.ui.views import WorkspacePage
from apps.workspaces.permissions import Permission


class AlertsTab(WorkspacePage):
    title = "Alerts"
    description = "Sent when a limit reaches a threshold or its maximum, refuses a call, or is forecast to fill."
    permission = Permission.LIMIT_READ
    tab_menu = menus.ALERTS

    def context(self) -> dict[str, Any]:
        recipients = selectors.recipients(self.access).order_by("name", "pk")
        return {
            "recipients": recipients,
            "mail_waits": any(map(channels.problem_with, recipients)),
            "may_edit": self.access.has_anywhere(Permission.LIMIT_EDIT),
        }


class AlertList(AlertsTab):
    template_name = "console/alerts/alerts.html"

    def context(self) -> dict[str, Any]:
        return super().context() | {
            "page": paging.newest_first(self.request, selectors.alerts(self.access)),
            "limit_ids": Reading(self.workspace.pk).configuration.caps.keys(),
            "sees_all": self.access.has(Permission.LIMIT_READ),
        }


class RecipientList(AlertsTab):
    template_name = "console/alerts/recipients.html"

    def context(self) -> dict[str, Any]:
        shared = super().context()
        return shared | {
            "rows": Notification.objects.tried().newest_to_each(shared["recipients"], "recipient"),
            "manages_webhooks": self.access.has(Permission.WORKSPACE_MANAGE),
        }


class ThresholdList(AlertsTab):
    template_name = "console/alerts/thresholds.html"

    def context(self) -> dict[str, Any]:
        thresholds = selectors.thresholds(self.access).order_by("percent", "pk")
        page: paging.Page[Threshold] = paging.numbered(self.request, thresholds)
        caps = Reading(self.workspace.pk).configuration.caps
        rows = [
            (each, caps.get(each.limit_id or 0), selectors.may_edit_threshold(self.access, each)) for each in page.items
        ]
        return super().context() | {"page": page, "rows": rows}


class UnderThresholds(WorkspacePage):
    permission = Permission.LIMIT_EDIT
    parents = [("Alerts", "alerts"), ("Thresholds", "alert_thresholds")]


class AddThreshold(UnderThresholds, FormPage):
    title = submit_label = "Add threshold"
    form_class = ThresholdForm
    success_message = "The threshold is added."

    def form_arguments(self) -> dict[str, Any]:
        caps = Reading(self.workspace.pk).configuration.caps.values()
        editable = [cap for cap in caps if cap.has_window and may_edit(self.access, cap.subject)]
        return {
            "caps": sorted(editable, key=lambda cap: cap.label.casefold()),
            "offers_all": self.access.has(Permission.LIMIT_EDIT),
        }

    def save(self, form: ThresholdForm) -> None:
        services.create_threshold(
            self.access, percent=form.cleaned_data["percent"], limit_id=form.cleaned_data["limit"]
        )


class RemoveThreshold(UnderThresholds, ConfirmPage):
    title = "Remove this threshold?"
    submit_label = "Remove threshold"
    success_message = "The threshold is removed."
    service = staticmethod(services.delete_threshold)

    def load(self, **url_arguments: Any) -> None:
        self.instance = selectors.threshold_by_id(self.access, url_arguments["threshold"])
        cap = Reading(self.workspace.pk).configuration.caps.get(self.instance.limit_id or 0)
        limit = f"“{cap.label}”" if cap else "every limit"
        self.description = f"No more alerts are sent at {self.instance.percent}% of {limit}."


class UnderRecipients(WorkspacePage):
    parents = [("Alerts", "alerts"), ("Recipients", "alert_recipients")]


class AddRecipient(UnderRecipients, FormPage):
    title = submit_label = "Add recipient"
    permission = Permission.LIMIT_EDIT
    template_name = "console/alerts/recipient_form.html"
    form_class = RecipientForm
    success_message = "The recipient is added. Send a test to see that alerts arrive."

    def context(self) -> dict[str, Any]:
        return {"mail_waits": not mail.is_set_up()}

    def form_arguments(self) -> dict[str, Any]:
        projects = visible_projects(self.access).order_by("name")
        return {
            "projects": [project for project in projects if selectors.may_manage_recipients(self.access, project.pk)],
            "offers_all": selectors.may_manage_recipients(self.access, None),
        }

    def save(self, form: RecipientForm) -> str:
        return self.url("alert_recipient", services.create_recipient(self.access, **form.cleaned_data).pk)


class OfRecipient(UnderRecipients):
    instance: Recipient

    def load(self, **url_arguments: Any) -> None:
        self.instance = selectors.recipient_by_id(self.access, url_arguments["recipient"])

    def context(self) -> dict[str, Any]:
        return {
            "recipient": self.instance,
            "mail_waits": channels.problem_with(self.instance),
            "may_edit": selectors.may_manage_recipients(self.access, self.instance.project_id),
        }


class RecipientPage(OfRecipient, PageWithButton):
    template_name = "console/alerts/recipient.html"
    success_message = "A test alert is queued."
    service = staticmethod(services.send_test)

    def context(self) -> dict[str, Any]:
        filters = DeliveryFilters(self.request.GET)
        notifications = selectors.notifications_of(self.instance).shown_as(filters.chosen.get("status"))
        page = paging.newest_first(self.request, notifications)
        return super().context() | {"title": self.instance.name, "filters": filters, "page": page}


class UnderRecipient(OfRecipient):
    def crumbs(self) -> Sequence[Link]:
        return [*super().crumbs(), Link(self.instance.name, self.url("alert_recipient", self.instance.pk))]


class ChangingRecipient(UnderRecipient):
    def load(self, **url_arguments: Any) -> None:
        super().load(**url_arguments)
        selectors.require_managing_recipients(self.access, self.instance.project_id)


class EditRecipient(ChangingRecipient, EditPage):
    title = "Edit recipient"
    form_class = RecipientChanges
    submit_label = "Save recipient"
    success_message = "The recipient is saved."
    service = staticmethod(services.update_recipient)


class RemoveRecipient(ChangingRecipient, ConfirmPage):
    title = "Remove this recipient?"
    submit_label = "Remove recipient"
    success_message = "The recipient is removed."

    def describe(self) -> None:
        self.description = (
            f"Nothing more is sent to “{self.instance.name}”, not even alerts that are waiting for a retry."
        )

    def save(self, form: Any) -> str:
        services.delete_recipient(self.access, self.instance)
        return self.url("alert_recipients")


class NotificationPage(UnderRecipient, FormPage):
    template_name = "console/alerts/delivery.html"
    submit_label = "Try again now"
    success_message = "The alert is queued."

    def load(self, **url_arguments: Any) -> None:
        super().load(**url_arguments)
        self.notification = selectors.notification_by_id(self.instance, url_arguments["notification"])
        self.title = str(self.notification)

    def context(self) -> dict[str, Any]:
        return super().context() | {
            "delivery": self.notification,
            "request_body": channels.body_of(self.notification),
            "response_body": self.notification.response_body_for(self.access),
        }

    def save(self, form: Any) -> None:
        services.send_again(self.access, self.instance, self.notification.pk)
