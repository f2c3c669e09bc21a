"""What every page under /w/{workspace}/ is built on."""

from collections.abc import Sequence
from typing import Any

from django.contrib.auth.views import redirect_to_login
from django.db import Error
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.urls import reverse
from django.utils import timezone
from django.utils.cache import add_never_cache_headers
from django.views import View

from apps.core.errors import Forbidden, Refusal
from apps.ui import navigation
from apps.ui.forms import beside_the_button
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
    workspace_permission: Permission | None = None  # needed on the whole workspace
    tab_menu: Sequence[navigation.Item] = ()
    # The breadcrumbs, as labels and URL names. Override `crumbs` for those that depend on what the URL names.
    parents: Sequence[tuple[str, str]] = ()

    person: User
    workspace: Workspace
    access: Access

    def load(self, **url_arguments: Any) -> None:
        """Finds what the URL names, before any method's handler."""

    def describe(self) -> None:
        """Sets `title`, `description` and any other words that depend on what `load` found."""

    def context(self) -> dict[str, Any]:
        return {}

    def crumbs(self) -> Sequence[Link]:
        return [Link(label, self.url(name)) for label, name in self.parents]

    def tabs(self) -> Sequence[Link]:
        return self._links_of(self.tab_menu)

    def _links_of(self, menu: Sequence[navigation.Item]) -> list[Link]:
        return navigation.marking_current(navigation.links_to(menu, self.access, self.url), self.request.path)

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
            "sidebar": lambda: self._links_of(navigation.sidebar),
            "workspaces": lambda: workspaces_of(self.person),
        }
        response = render(self.request, template_name, shared | context, status=status)
        # The script puts nothing else into a page. Other answers are whole pages of Django's or a proxy's.
        response["Runcap-Page"] = "true"
        return response

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        try:
            response = self._answer(request, kwargs)
        except Error as error:
            if (page := outage_page(request, error)) is None:
                raise
            response = page
        add_never_cache_headers(response)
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
                if request.headers.get("HX-Target") == "sections":  # a page asks for the sidebar's counts
                    return self._render("ui/sections.html", 200, {})
                if self.permission:
                    self.access.require_anywhere(self.permission)
                if self.workspace_permission:
                    self.access.require(self.workspace_permission)
                return self._handle(request, url_arguments)
            except Refusal as refusal:
                return self._refused(refusal)

    def _handle(self, request: HttpRequest, url_arguments: dict[str, Any]) -> HttpResponseBase:
        self.load(**url_arguments)
        self.describe()
        return super().dispatch(request)

    def _refused(self, refusal: Refusal) -> HttpResponse:
        if self.request.method == "POST" and "HX-Request" in self.request.headers:
            return beside_the_button(refusal.detail, refusal.status)
        heading = _REFUSAL_TITLES.get(refusal.status, "That did not work")
        admins = admins_of(self.workspace) if isinstance(refusal, Forbidden) else []
        context = {"title": self.title or heading, "description": "", "heading": heading, "admins": admins}
        return self._render("ui/refused.html", refusal.status, {**context, "refusal": refusal})
