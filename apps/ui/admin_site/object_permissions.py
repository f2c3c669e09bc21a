"""Who holds which of django-guardian's object permissions on a workspace or a project.

guardian's own views would write those rows directly, for any user of the installation, unaudited and
unchecked. These read its tables, and change them by granting roles.
"""

from collections import defaultdict
from contextlib import nullcontext
from typing import Any

from django import forms
from django.db.models import Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse
from django.urls import path
from guardian.utils import get_user_obj_perms_model
from unfold.widgets import UnfoldAdminCheckboxSelectMultipleWidget

from apps.core.errors import Refusal
from apps.ui import merging
from apps.ui.admin_site.audited import AuditedAdmin
from apps.ui.admin_site.visitor import visitor_of
from apps.ui.forms import show_refusal
from apps.workspaces.access import Access
from apps.workspaces.editing import editing
from apps.workspaces.locks import locked
from apps.workspaces.models import ApiKey, Grant, Membership, Role, User
from apps.workspaces.permissions import BY_CODENAME, Permission
from apps.workspaces.services.grants import grant_role, revoke_grant


def role_holders(access: Access) -> Q:
    """The users that the actor may give roles to: the members and, for the workspace's managers, its keys."""
    members = Q(pk__in=Membership.objects.filter(workspace_id=access.workspace_id).values("user"))
    keys = Q(pk__in=ApiKey.objects.filter(workspace_id=access.workspace_id, revoked_at=None).values("user"))
    return members | keys if access.has(Permission.WORKSPACE_MANAGE) else members


class RolesField(forms.ModelMultipleChoiceField[Role]):
    def label_from_instance(self, obj: Role) -> str:
        return f"{obj}: {', '.join(obj.permissions)}"


class RolesForm(forms.Form):
    def __init__(self, data: Any, roles: QuerySet[Role], held: list[int]) -> None:
        super().__init__(data, initial={"roles": held})
        self.fields["roles"] = RolesField(roles, required=False, widget=UnfoldAdminCheckboxSelectMultipleWidget)


class ObjectPermissionsAdmin(AuditedAdmin):
    def get_urls(self) -> list[Any]:
        name, view = f"{self.opts.app_label}_{self.opts.model_name}_permissions", self.admin_site.admin_view
        return [
            path("<object_pk>/permissions/", view(self.permissions_view), name=name),
            path(
                "<object_pk>/permissions/user-manage/<int:user_id>/", view(self.roles_view), name=f"{name}_manage_user"
            ),
            *super().get_urls(),
        ]

    def tools(self, request: HttpRequest, row: Any) -> list[tuple[str, str, str]]:
        offered = [("Object permissions", "permissions", "lock")] if self.has_change_permission(request, row) else []
        return [*offered, *super().tools(request, row)]

    def permissions_view(self, request: HttpRequest, object_pk: str) -> HttpResponse:
        place, access = self._managed(request, object_pk)
        rows = get_user_obj_perms_model(place)._default_manager.filter(content_object=place)
        permissions, roles = defaultdict(list), defaultdict(list)
        for user_id, codename in rows.order_by("permission__codename").values_list("user", "permission__codename"):
            permissions[user_id].append(BY_CODENAME[codename].value)
        for user_id, role in _grants_on(place).order_by("role__name").values_list("user", "role__name"):
            roles[user_id].append(role)
        users = User.objects.filter(role_holders(access)).order_by("is_key", "name", "email")
        holders = sorted(((user, roles[user.pk], permissions[user.pk]) for user in users), key=lambda row: not row[1])
        return self._page(request, "admin/object_permissions.html", place, holders=holders)

    def roles_view(self, request: HttpRequest, object_pk: str, user_id: int) -> HttpResponse:
        place, access = self._managed(request, object_pk)
        with locked(place.workspace_id) if request.method == "POST" else nullcontext():
            return self._roles_form(request, place, access, user_id)

    def _roles_form(self, request: HttpRequest, place: Any, access: Access, user_id: int) -> HttpResponse:
        user = get_object_or_404(User.objects.filter(role_holders(access)), pk=user_id)
        grants = _grants_on(place).filter(user=user)
        form = RolesForm(
            request.POST.copy() if request.method == "POST" else None,
            Role.objects.filter(workspace_id=access.workspace_id).order_by("name"),
            list(grants.values_list("role", flat=True)),
        )
        if form.is_bound:
            merging.merge([form], form.data)  # type: ignore[arg-type]
        if form.is_valid():
            wanted = form.cleaned_data["roles"]
            try:
                with editing(access) as access:
                    for role in wanted.exclude(pk__in=grants.values("role")):
                        grant_role(access, user, role, place if place.audit_project_id else None)
                    for grant in grants.exclude(role__in=wanted):
                        revoke_grant(access, grant)
            except Refusal as refusal:
                show_refusal(form, refusal)
            else:
                self.message_user(request, f"The roles of {user} were saved.", "SUCCESS")
                # The person may just have given up the right to see the list.
                mine = user.pk == access.actor.user_id
                name = f"admin:{self.opts.app_label}_{self.opts.model_name}_permissions"
                return redirect("admin:index") if mine else redirect(name, place.pk)
        return self._page(
            request, "admin/object_roles.html", place, holder=user, form=form, shown_values=merging.shown_values([form])
        )

    def _managed(self, request: HttpRequest, object_pk: str) -> tuple[Any, Access]:
        place = self.get_object(request, object_pk)
        if place is None or place.is_removed:
            raise Http404
        access = visitor_of(request).access_to(place.workspace_id)
        access.require(Permission.WORKSPACE_MANAGE, place.audit_project_id)
        return place, access

    def _page(self, request: HttpRequest, template_name: str, place: Any, **context: Any) -> HttpResponse:
        context |= {"title": "Object permissions", "opts": self.opts, "original": place}
        return TemplateResponse(request, template_name, self.admin_site.each_context(request) | context)


def _grants_on(place: Any) -> QuerySet[Grant]:
    return Grant.objects.filter(workspace_id=place.workspace_id, project_id=place.audit_project_id)
