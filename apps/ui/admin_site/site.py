from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.admin.views.autocomplete import AutocompleteJsonView
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import BadRequest, PermissionDenied
from django.db import Error
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect, render
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils import timezone
from unfold.sites import UnfoldAdminSite

from apps.core.errors import Busy, Forbidden, NotFound, Refusal, Unavailable
from apps.ui.outages import outage_page
from apps.ui.submissions import once

SECTIONS = ("Configuration", "Activity", "Policies", "Events", "Security", "Installation")


class Site(UnfoldAdminSite):
    index_template = "admin/sections.html"
    index_title = "Everything that you may see"

    def register(self, model_or_iterable: Any, admin_class: Any = None, **options: Any) -> None:
        """Takes only admins that confine what they show. Those that libraries bring know of no workspaces."""
        from apps.ui.admin_site.scoped import ScopedAdmin  # it needs the models, which are loaded after this

        if admin_class and issubclass(admin_class, ScopedAdmin):
            super().register(model_or_iterable, admin_class, **options)

    def get_urls(self) -> list[Any]:
        # It looks up any row of any model by its id.
        return [url for url in super().get_urls() if getattr(url, "name", "") != "view_on_site"]

    def admin_view(self, view: Callable[..., Any], cacheable: bool = False) -> Any:
        @wraps(view)
        def answer(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            if "%00" in request.get_full_path():  # PostgreSQL cannot compare with it
                raise BadRequest
            # A view may activate its workspace's timezone, which lasts until the page is rendered.
            with timezone.override(None):
                try:
                    response = once(request, lambda: view(request, *args, **kwargs))
                    return response.render() if isinstance(response, TemplateResponse) else response
                except (Busy, Unavailable, Error) as error:
                    if (page := outage_page(request, error)) is None:
                        raise
                    return page
                except (Http404, NotFound):
                    return self._refused(request, NotFound("There is no such thing, or it is not yours to see."))
                except PermissionDenied:
                    return self._refused(request, Forbidden("None of your roles allows this."))
                except Forbidden as refusal:
                    return self._refused(request, refusal)

        return super().admin_view(answer, cacheable)

    def _refused(self, request: HttpRequest, refusal: Refusal) -> HttpResponse:
        title = "Not found" if isinstance(refusal, NotFound) else "You are missing a permission"
        context = {**self.each_context(request), "title": title, "refusal": refusal}
        return render(request, "admin/refused.html", context, status=refusal.status)

    # Accounts are the site's own business: its forms limit how often a password may be tried.

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return redirect_to_login(request.GET.get("next") or reverse("admin:index"))

    def logout(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return HttpResponseRedirect(reverse("account_logout"), preserve_request=True)

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return redirect("account_change_password")

    password_change_done = password_change

    def autocomplete_view(self, request: HttpRequest) -> Any:
        return _Autocomplete.as_view(admin_site=self)(request)

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        """The front page groups models by what they are for, rather than by app."""
        apps = super().get_app_list(request, app_label)
        if app_label:
            return list(apps)
        entries = {entry["model"]: entry for app in apps for entry in app["models"]}
        sections: dict[str, list[Any]] = {name: [] for name in SECTIONS}
        for model, model_admin in sorted(self._registry.items(), key=lambda item: item[1].rank):
            if model in entries:
                sections[model_admin.section].append(entries[model] | {"icon": model_admin.icon})
        return [{"name": name, "models": models} for name, models in sections.items() if models]

    def get_sidebar_list(self, request: HttpRequest) -> list[dict[str, Any]]:
        return [
            {
                "title": section["name"],
                "items": [
                    {
                        "title": entry["name"],
                        "icon": entry["icon"],
                        "link": entry["admin_url"],
                        "active": request.path.startswith(entry["admin_url"]),
                        "has_permission": True,
                    }
                    for entry in section["models"]
                ],
            }
            for section in self.get_app_list(request)
        ]


class _Autocomplete(AutocompleteJsonView):
    model_admin: Any

    def get_queryset(self) -> QuerySet[Any]:
        choices = self.model_admin.choices(self.request)
        found: QuerySet[Any] = self.model_admin.get_search_results(self.request, choices, self.term)[0]
        return found

    def serialize_result(self, obj: Model, to_field_name: str) -> dict[str, str]:
        return {"id": str(obj.pk), "text": self.model_admin.choice_label(self.request, obj)}
