"""What every page under /w/{workspace}/ is built on."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.db import Error
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.shortcuts import render
from django.urls import reverse
from django.utils import timezone
from django.utils.cache import add_never_cache_headers
from django.utils.http import url_has_allowed_host_and_scheme
from django.views import View

from apps.core.database import as_outage
from apps.core.errors import Forbidden, NotFound, Refusal
from apps.ui import navigation
from apps.ui.confirming import Unconfirmed
from apps.ui.forms import show_refusal
from apps.ui.navigation import Link
from apps.ui.outages import outage_page
from apps.ui.people import admins_of, workspaces_of
from apps.workspaces.access import Access, person_access
from apps.workspaces.actors import Via
from apps.workspaces.models import User, Workspace
from apps.workspaces.permissions import Permission

_REFUSAL_TITLES = {403: "You are missing a permission", 404: "Not found", 503: "Runcap cannot answer right now"}


class WorkspacePage(View):
    """Signs the person in, finds their `access`, and shows times in the workspace's timezone.

    A Refusal raised anywhere in it becomes a page that gives the reason.
    """

    template_name: str
    title = ""
    description = ""
    # Needed on the workspace or on any project. Selectors and services check the rest.
    permission: Permission | None = None
    tab_menu: navigation.Menu | None = None

    person: User
    workspace: Workspace
    access: Access

    def load(self, **url_arguments: Any) -> None:
        """Finds what the URL names, before any method's handler. It may set `title`."""

    def context(self) -> dict[str, Any]:
        return {}

    def crumbs(self) -> Sequence[Link]:
        return []

    def tabs(self) -> Sequence[Link]:
        return navigation.marking_current(self.tab_menu.links(self), self.request.path) if self.tab_menu else []

    def get(self, request: HttpRequest) -> HttpResponseBase:
        return self.render()

    def url(self, name: str, *arguments: Any) -> str:
        return reverse(name, args=[self.workspace.slug, *arguments])

    @property
    def in_dialog(self) -> bool:
        return self.request.headers.get("HX-Target") == "dialog-content"

    def render(self, template_name: str = "", *, status: int = 200, **extra: Any) -> HttpResponse:
        context = {**self.context(), "crumbs": self.crumbs(), "tabs": self.tabs(), **extra}
        return self._render(template_name or self.template_name, status, context)

    def _render(self, template_name: str, status: int, context: dict[str, Any]) -> HttpResponse:
        shared = {
            "view": self,
            "title": self.title,
            "description": self.description,
            "workspace": self.workspace,
            "access": self.access,
            "layout": "ui/dialog.html" if self.in_dialog else "ui/page.html",
            # Templates call these, so that a fragment without the sidebar does not pay for it.
            "sidebar": lambda: navigation.sidebar_links(self),
            "workspaces": lambda: workspaces_of(self.person),
        }
        return render(self.request, template_name, shared | context, status=status)

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        try:
            response = self._answer(request, kwargs)
        except Error as error:
            if (page := outage_page(request, error)) is None:
                raise
            response = page
        add_never_cache_headers(response)
        if "HX-Request" in request.headers and isinstance(response, HttpResponseRedirect):
            # The browser would follow it unseen, and htmx would put a whole page inside this one.
            return HttpResponse(status=204, headers={"HX-Redirect": response.url})
        return response

    def _answer(self, request: HttpRequest, url_arguments: dict[str, Any]) -> HttpResponseBase:
        if not request.user.is_authenticated:
            return redirect_to_login(request.get_full_path())
        self.person = request.user
        workspace = workspaces_of(self.person).filter(slug=url_arguments.pop("workspace")).first()
        if workspace is None:
            return render(request, "404.html", status=404)
        self.workspace = workspace
        self.access = person_access(self.person, workspace.pk, Via.PAGE)
        with timezone.override(workspace.timezone):
            try:
                if self.permission:
                    self.access.require_anywhere(self.permission)
                self.load(**url_arguments)
                return super().dispatch(request)
            except Refusal as refusal:
                return self._refused(refusal)

    def _refused(self, refusal: Refusal) -> HttpResponse:
        heading = _REFUSAL_TITLES.get(refusal.status, "That did not work")
        admins = admins_of(self.workspace) if isinstance(refusal, Forbidden) else []
        context = {"title": self.title or heading, "description": "", "heading": heading, "admins": admins}
        return self._render("ui/refused.html", refusal.status, {**context, "refusal": refusal})


class FormPage(WorkspacePage):
    """A form that calls a service. It works as a page, and in a dialog from a link with `data-dialog`."""

    template_name = "ui/form_page.html"
    form_class: type[forms.Form] = forms.Form
    submit_label = "Save"
    success_message = ""
    is_dangerous = False

    def form_arguments(self) -> dict[str, Any]:
        """Passed to the form, as in {"initial": ...}."""
        return {}

    def save(self, form: Any) -> str | HttpResponseBase | None:
        """Calls the service. Returns a response, or the URL to go on to if that is not `back_url`."""
        raise NotImplementedError

    def next_url(self) -> str | None:
        """The `next` in the URL, if it is a page of this site."""
        wanted = self.request.GET.get("next", "")
        return wanted if wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, None) else None

    def back_url(self) -> str:
        """Where Cancel leads: `next_url`, or else the last breadcrumb."""
        crumbs = self.crumbs()
        return self.next_url() or (crumbs[-1].url if crumbs else self.request.path)

    def get(self, request: HttpRequest) -> HttpResponseBase:
        return self.render(form=self.form_class(**self.form_arguments()))

    def post(self, request: HttpRequest) -> HttpResponseBase:
        form = self.form_class(request.POST, **self.form_arguments())
        if not form.is_valid():
            return self.render(form=form, status=400)
        try:
            outcome = self.save(form)
        except (Refusal, Error) as error:
            refusal = error if isinstance(error, Refusal) else as_outage(error)
            if refusal is None or (isinstance(refusal, NotFound) and not refusal.attr):
                raise
            return self.show_again(form, refusal)
        if isinstance(outcome, HttpResponseBase):
            return outcome
        if self.success_message:
            messages.success(request, self.success_message)
        return HttpResponseRedirect(outcome or self.back_url())

    def show_again(self, form: Any, refusal: Refusal) -> HttpResponse:
        if not isinstance(refusal, Unconfirmed):  # the form shows its warnings
            show_refusal(form, refusal)
        return self.render(form=form, status=refusal.status)


class ConfirmPage(FormPage):
    """Asks its `title` as a question, and says in its `description` what will follow."""

    is_dangerous = True
