from collections.abc import Sequence
from typing import Any

from django.http import HttpResponseBase

from apps.console import menus
from apps.console.events.forms import DeliveryFilters, WebhookChanges, WebhookForm
from apps.events import selectors, services
from apps.events.models import Delivery, Webhook
from apps.ui import paging
from apps.ui.form_views import ConfirmPage, EditPage, FormPage, PageWithButton
from apps.ui.navigation import Link
from apps.ui.views import WorkspacePage
from apps.workspaces.permissions import Permission


class WebhookList(WorkspacePage):
    template_name = "console/events/webhooks.html"
    title = "Settings"
    tab_menu = menus.SETTINGS

    def context(self) -> dict[str, Any]:
        webhooks = selectors.webhooks(self.access).order_by("name", "pk")
        return {"rows": Delivery.objects.tried().newest_to_each(webhooks, "webhook")}


class UnderWebhooks(WorkspacePage):
    workspace_permission = Permission.WORKSPACE_MANAGE
    parents = [("Settings", "settings"), ("Webhooks", "webhooks")]

    def show_secret(self, webhook: Webhook) -> HttpResponseBase:
        """In the answer to the POST itself, so that it is never put in a session or a URL."""
        return self.render(
            "console/events/secret.html", title="Copy the signing secret", description="", webhook=webhook
        )


class AddWebhook(UnderWebhooks, FormPage):
    title = "Add webhook"
    form_class = WebhookForm
    submit_label = "Add webhook"

    def form_arguments(self) -> dict[str, Any]:
        return {"initial": {"event_types": services.receivable_types(self.access)}}

    def save(self, form: WebhookForm) -> HttpResponseBase:
        return self.show_secret(services.create_webhook(self.access, **form.cleaned_data))


class OfWebhook(UnderWebhooks):
    instance: Webhook

    def load(self, **url_arguments: Any) -> None:
        self.instance = selectors.webhook_by_id(self.access, url_arguments["webhook"])


class WebhookPage(OfWebhook, PageWithButton):
    template_name = "console/events/webhook.html"
    success_message = "A test event is queued."
    service = staticmethod(services.send_test)

    def describe(self) -> None:
        self.title = self.instance.name

    def context(self) -> dict[str, Any]:
        filters = DeliveryFilters(self.request.GET)
        deliveries = selectors.deliveries_of(self.instance).shown_as(filters.chosen.get("status"))
        page = paging.newest_first(self.request, deliveries)
        latest = Delivery.objects.tried().filter(webhook=self.instance).order_by("-pk").first()
        return {"webhook": self.instance, "filters": filters, "page": page, "latest": latest}


class UnderWebhook(OfWebhook):
    def crumbs(self) -> Sequence[Link]:
        return [*super().crumbs(), Link(self.instance.name, self.url("webhook", self.instance.pk))]


class EditWebhook(UnderWebhook, EditPage):
    title = "Edit webhook"
    form_class = WebhookChanges
    submit_label = "Save webhook"
    success_message = "The webhook is saved."
    service = staticmethod(services.update_webhook)


class ReplaceSecret(UnderWebhook, ConfirmPage):
    title = "Replace the signing secret?"
    submit_label = "Replace secret"

    def describe(self) -> None:
        self.description = (
            f"The receiver of “{self.instance.name}” will refuse events until it has the new one. "
            "Runcap keeps retrying them meanwhile."
        )

    def save(self, form: Any) -> HttpResponseBase:
        return self.show_secret(services.replace_secret(self.access, self.instance))


class RemoveWebhook(UnderWebhook, ConfirmPage):
    title = "Remove this webhook?"
    submit_label = "Remove webhook"
    success_message = "The webhook is removed."

    def describe(self) -> None:
        self.description = (
            f"Nothing more is sent to “{self.instance.name}”, not even events that are waiting for a retry."
        )

    def save(self, form: Any) -> str:
        services.delete_webhook(self.access, self.instance)
        return self.url("webhooks")


class DeliveryPage(UnderWebhook, FormPage):
    template_name = "console/events/delivery.html"
    submit_label = "Send again now"
    success_message = "The event is queued."

    def load(self, **url_arguments: Any) -> None:
        super().load(**url_arguments)
        self.delivery = selectors.delivery_by_id(self.instance, url_arguments["delivery"])
        self.title = f"Delivery of {self.delivery.event.type}"

    def context(self) -> dict[str, Any]:
        return {"delivery": self.delivery, **selectors.bodies_of(self.access, self.delivery)}

    def save(self, form: Any) -> None:
        services.send_again(self.access, self.instance, self.delivery.pk)
