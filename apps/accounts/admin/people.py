from typing import Any

from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest

from apps.accounts.managing import OPERATORS_KEEP_ACCESS, reset_two_factor, unlink_single_sign_on, update_person
from apps.accounts.models import Invitation, UnprovenAddress
from apps.accounts.services import invite, withdraw_invitation
from apps.ui.admin_site.audited import AuditedAdmin
from apps.ui.admin_site.columns import flag
from apps.ui.admin_site.editable import ServiceAdmin
from apps.ui.admin_site.object_permissions import role_holders
from apps.ui.admin_site.visitor import visitor_of
from apps.workspaces.access import Access
from apps.workspaces.models import Membership, User
from apps.workspaces.permissions import Permission
from apps.workspaces.services.members import remove_member


class AccountAdmin(ServiceAdmin):
    """Accounts are in no workspace's audit trail, so Django's own log records what operators do to them."""

    log_change = admin.ModelAdmin.log_change
    log_deletions = admin.ModelAdmin.log_deletions


@admin.register(User)
class UserAdmin(AccountAdmin):
    """Those who give out roles see whom they can give them to, and no more of them than their names."""

    section, icon = "Security", "person"
    search_fields = ("email", "name")
    ordering = ("is_key", "email")
    list_display = ("__str__", "name")
    editable_fields = ("name", "is_active", "is_superuser")
    update = staticmethod(update_person)

    def may_view(self, access: Access) -> bool:
        return access.has_anywhere(Permission.WORKSPACE_MANAGE)

    def in_workspace(self, access: Access) -> Q:
        return role_holders(access)

    def may_edit(self, access: Access, row: User) -> bool:
        return access.is_operator and not row.is_key

    def choices(self, request: HttpRequest) -> QuerySet[User]:
        return super().choices(request).filter(api_key__revoked_at=None)

    def get_list_display(self, request: HttpRequest) -> Any:
        more = ["is_active", "is_superuser", "last_login"] if visitor_of(request).is_operator else []
        return [*self.list_display, *more]

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        more = ["is_active", "is_superuser", "last_login", "date_joined"] if visitor_of(request).is_operator else []
        return ["email", "name", *more]

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        words = {
            "is_active": {"label": "Active", "help_text": "Turning this off ends their sessions, and keeps them out."},
            "is_superuser": {"label": "Operator", "help_text": "Sees and may change everything, in every workspace."},
        }
        return super().formfield_for_dbfield(db_field, request, **kwargs, **words.get(db_field.name, {}))


@admin.register(Membership)
class MembershipAdmin(AuditedAdmin):
    """People join by accepting an invitation."""

    section, icon = "Security", "group"
    view_permissions = (Permission.WORKSPACE_MANAGE,)
    edit_permission = Permission.WORKSPACE_MANAGE
    list_display = ("user", "is_operator")
    search_fields = ("user__email", "user__name")
    ordering = ("user__email",)
    fields = ("workspace", "user", "is_operator")
    removal_note = f"They lose all their roles in the workspace. Their account stays. {OPERATORS_KEEP_ACCESS}"
    remove = staticmethod(remove_member)
    is_operator = flag("user.is_superuser", "operator")


@admin.register(Invitation)
class InvitationAdmin(AuditedAdmin):
    section, icon = "Security", "mail"
    view_permissions = (Permission.WORKSPACE_MANAGE,)
    edit_permission = Permission.WORKSPACE_MANAGE
    list_display = ("email", "role", "invited_by", "expires_at")
    search_fields = ("email",)
    fields = ("workspace", "email", "role", "on_projects", "invited_by", "expires_at")
    add_fields = ("email", "role")
    autocomplete_fields = ("role",)
    removal_note = "The link stops working."
    remove = staticmethod(withdraw_invitation)

    @admin.display(description="on")
    def on_projects(self, invitation: Invitation) -> str:
        return ", ".join(map(str, invitation.projects())) or "The whole workspace"

    def create(self, access: Access, **values: Any) -> Invitation:
        invitation, link = invite(access, **values)
        invitation.shown_once = ("Send them this link", link)  # type: ignore[attr-defined]
        return invitation


@admin.register(UnprovenAddress)
class UnprovenAddressAdmin(AccountAdmin):
    icon = "gpp_maybe"
    workspace_field = None
    list_display = ("user",)
    search_fields = ("user__email",)
    removal_note = "This vouches that the account is its address's owner's, so that it can be added by address."

    def remove(self, access: Access, address: UnprovenAddress) -> None:
        address.delete()


@admin.register(Authenticator)
class AuthenticatorAdmin(AccountAdmin):
    """One row for each person with two-factor sign-in. Its secret is never shown."""

    icon = "phonelink_lock"
    workspace_field = None
    list_display = fields = ("user", "created_at", "last_used_at")
    search_fields = ("user__email",)
    removal_note = "This turns off their two-factor sign-in and cancels their recovery codes. Be sure who is asking."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).filter(type=Authenticator.Type.TOTP)

    def name_as_choice(self, request: HttpRequest, row: Any) -> str:
        return f"Two-factor sign-in of {row.user}"

    def log_deletions(self, request: HttpRequest, queryset: Any) -> Any:
        for authenticator in queryset:  # its own name does not say whose it was
            self.log_change(request, authenticator.user, "Reset two-factor sign-in.")

    def may_remove(self, access: Access, row: Authenticator) -> bool:
        # One's own goes only on the page that asks for a code.
        return access.is_operator and row.user_id != access.actor.user_id

    def remove(self, access: Access, authenticator: Authenticator) -> None:
        reset_two_factor(authenticator.user)


@admin.register(SocialAccount)
class SocialAccountAdmin(AccountAdmin):
    icon = "passkey"
    workspace_field = None
    list_display = fields = ("user", "provider", "uid", "last_login")
    search_fields = ("user__email",)
    removal_note = "The next identity that the provider verifies with their address is linked in its place."

    def remove(self, access: Access, identity: SocialAccount) -> None:
        unlink_single_sign_on(identity.user)
