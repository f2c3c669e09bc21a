"""What every page with a form is built on."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from django import forms
from django.contrib import messages
from django.db import Error
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.utils.http import url_has_allowed_host_and_scheme

from apps.core.database import as_outage
from apps.core.errors import Conflict, NotFound, Refusal
from apps.ui import merging
from apps.ui.confirming import (
    FACTS,
    FACTS_CHANGED,
    Unconfirmed,
    WouldStopRuns,
    counting_stops,
    digest,
    require_confirmed_stops,
)
from apps.ui.forms import show_refusal
from apps.ui.submissions import once, shows_a_secret
from apps.ui.views import WorkspacePage
from apps.workspaces.locks import locked


class FormPage(WorkspacePage):
    """A form that calls a service. It works as a page, and in a dialog from a link with `data-dialog`.

    A form is acted on once however often it is sent, and only if its `facts` are still as they were shown. If saving
    it would stop runs, it asks first.
    """

    template_name = "ui/form_page.html"
    form_class: type[forms.Form] = forms.Form
    submit_label = "Save"
    success_message = ""
    is_dangerous = False
    # `save` calls this with the access, then the `instance` if `load` has found one, and then the form's values.
    service: Callable[..., Any]
    instance: Any = None

    def form_arguments(self) -> dict[str, Any]:
        """Passed to the form, as in {"initial": ...}."""
        return {}

    def facts(self) -> Any:
        """What the person agrees to by sending the form. By default, the words that ask them."""
        return self.title, self.description

    def save(self, form: Any) -> str | HttpResponseBase | None:
        """Calls the service, under the workspace's lock.

        Returns the URL to go on to if that is not `back_url`, or a response that shows a secret.
        """
        self.service(self.access, *filter(None, [self.instance]), **form.cleaned_data)
        return None

    def before_saving(self) -> None:
        """For slow reading that can be done before the lock is taken. Nothing has been loaded or checked yet."""

    def after_saving(self) -> HttpResponseBase | None:
        """For slow work such as sending mail, once the lock is released. A response replaces the usual one."""
        return None

    def next_url(self) -> str | None:
        """The `next` in the URL, if it is a page of this site."""
        wanted = self.request.GET.get("next", "")
        return wanted if wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, None) else None

    def back_url(self) -> str:
        """Where Cancel leads: `next_url`, or else the last breadcrumb."""
        crumbs = self.crumbs()
        return self.next_url() or (crumbs[-1].url if crumbs else self.request.path)

    def form_state(self) -> dict[str, str]:
        """The hidden fields that `ui/form_start.html` writes."""
        return {FACTS: digest(self.facts())}

    def wants_to_save(self) -> bool:
        return self.request.method == "POST"

    def _handle(self, request: HttpRequest, url_arguments: dict[str, Any]) -> HttpResponseBase:
        handle = partial(super()._handle, request, url_arguments)
        if not self.wants_to_save():
            return handle()
        self._is_saved = False
        self.before_saving()
        # All under the lock, so that what is compared with the form is what the form then changes.
        with locked(self.workspace.pk):
            self.workspace.refresh_from_db()
            response = once(request, handle)
        if self._is_saved:
            response = self.after_saving() or response
            if self.success_message:
                messages.success(request, self.success_message)
        return response

    def get(self, request: HttpRequest) -> HttpResponseBase:
        return self.render(form=self.form_class(**self.form_arguments()))

    def bound_form(self) -> Any:
        return self.form_class(self.request.POST, **self.form_arguments())

    def post(self, request: HttpRequest) -> HttpResponseBase:
        form = self.bound_form()
        if request.POST.get(FACTS) not in (None, digest(self.facts())):
            form.is_valid()
            return self.show_again(form, Conflict(FACTS_CHANGED))
        if not form.is_valid():
            return self.render(form=form, status=400)
        stops: list[int] = []
        try:
            with locked(self.workspace.pk):
                with counting_stops(self.workspace.pk, stops):
                    outcome = self.save(form)
                require_confirmed_stops(stops, request.POST)
        except (Refusal, Error) as error:
            refusal = error if isinstance(error, Refusal) else as_outage(error)
            if refusal is None or (isinstance(refusal, NotFound) and not refusal.attr):
                raise
            return self.show_again(form, refusal)
        self._is_saved = True
        if isinstance(outcome, HttpResponseBase):
            return shows_a_secret(outcome, self.back_url())
        return HttpResponseRedirect(outcome or self.back_url())

    def show_again(self, form: Any, refusal: Refusal) -> HttpResponse:
        if not isinstance(refusal, Unconfirmed):  # the form shows its warnings
            show_refusal(form, refusal)
        would_stop = refusal.count if isinstance(refusal, WouldStopRuns) else 0
        return self.render(form=form, status=refusal.status, would_stop=would_stop)


class EditPage(FormPage):
    """A form whose initial values are stored ones. It keeps what someone else has saved since it was opened."""

    def facts(self) -> Any:
        return None

    def form_arguments(self) -> dict[str, Any]:
        return {"initial": {name: getattr(self.instance, name) for name in self.form_class.base_fields}}

    def forms_in(self, form: Any) -> Sequence[forms.BaseForm]:
        """The forms that hold stored values, if the page has several."""
        return [form]

    def bound_form(self) -> Any:
        form = self.form_class(data := self.request.POST.copy(), **self.form_arguments())
        merging.show_clashes(merging.merge(self.forms_in(form), data))
        return form

    def render(self, template_name: str = "", *, status: int = 200, **extra: Any) -> HttpResponse:
        self._form = extra["form"]
        return super().render(template_name, status=status, **extra)

    def form_state(self) -> dict[str, str]:
        return {merging.SHOWN: merging.shown_values(self.forms_in(self._form))}


class ConfirmPage(FormPage):
    """Asks its `title` as a question, and says in its `description` what will follow, and to what."""

    is_dangerous = True


class PageWithButton(FormPage):
    """A page of its own that also has one button, which calls `save`."""

    def facts(self) -> Any:
        return None

    def back_url(self) -> str:
        return self.request.path

    def show_again(self, form: Any, refusal: Refusal) -> HttpResponse:
        raise refusal
