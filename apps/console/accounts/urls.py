"""Only these of django-allauth's pages exist. Nobody signs up, or changes the address that identifies them."""

from typing import Any

from allauth.account import views as allauth
from django.http import HttpRequest
from django.urls import path, re_path
from django.utils.module_loading import import_string
from django.views.decorators.cache import never_cache

from apps.console.accounts import passwords, views
from apps.console.accounts.passwords import View, unless_turned_off


def _on_first_use(name: str) -> View:
    """These views load requests, cryptography and fido2, which the server's start should not wait for."""

    @never_cache
    def view(request: HttpRequest) -> Any:
        return import_string(name)(request)

    return view


_password_pages = [
    path("accounts/password/change/", unless_turned_off(allauth.password_change), name="account_change_password"),
    path("accounts/password/set/", unless_turned_off(passwords.set_password), name="account_set_password"),
    path(
        "accounts/password/reset/", unless_turned_off(passwords.ResetPassword.as_view()), name="account_reset_password"
    ),
    path("accounts/password/reset/done/", allauth.password_reset_done, name="account_reset_password_done"),
    path(
        "accounts/password/reset/key/done/",
        allauth.password_reset_from_key_done,
        name="account_reset_password_from_key_done",
    ),
    re_path(
        r"^accounts/password/reset/key/(?P<uidb36>[0-9A-Za-z]+)-(?P<key>.+)/$",
        unless_turned_off(allauth.password_reset_from_key),
        name="account_reset_password_from_key",
    ),
]

_two_factor_pages = [
    path(f"accounts/two-factor/{route}/", _on_first_use(view), name=name)
    for route, view, name in [
        ("code", "apps.console.accounts.two_factor.views.authenticate", "mfa_authenticate"),
        ("confirm", "allauth.mfa.base.views.reauthenticate", "mfa_reauthenticate"),
        ("on", "apps.console.accounts.two_factor.views.activate", "mfa_activate_totp"),
        ("off", "allauth.mfa.totp.views.deactivate_totp", "mfa_deactivate_totp"),
        ("recovery-codes", "allauth.mfa.recovery_codes.views.view_recovery_codes", "mfa_view_recovery_codes"),
        (
            "recovery-codes/new",
            "allauth.mfa.recovery_codes.views.generate_recovery_codes",
            "mfa_generate_recovery_codes",
        ),
    ]
]

urlpatterns = [
    path("", views.home, name="home"),
    path("workspaces/", views.workspaces, name="workspaces"),
    path("welcome/<id:token>/", views.first_admin, name="first_admin"),
    path("invitations/<id:token>/", views.invitation, name="invitation"),
    path("accounts/", views.own_account, name="account"),
    path("accounts/", views.own_account, name="mfa_index"),  # django-allauth's name for it
    path("accounts/login/", passwords.SignIn.as_view(), name="account_login"),
    path("accounts/logout/", allauth.logout, name="account_logout"),
    path("accounts/inactive/", allauth.account_inactive, name="account_inactive"),
    path("accounts/confirm/", passwords.reauthenticate, name="account_reauthenticate"),
    path("accounts/sso/", _on_first_use("apps.console.accounts.single_sign_on.start"), name="sso_start"),
    path("accounts/sso/callback/", _on_first_use("apps.console.accounts.single_sign_on.callback"), name="sso_callback"),
    *_password_pages,
    *_two_factor_pages,
]
