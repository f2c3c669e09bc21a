"""The pages outside any workspace."""

import logging
from typing import Any

from allauth.account import views as allauth
from django import forms
from django.contrib.auth import login
from django.contrib.auth.decorators import login_required
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from apps.accounts import links, mail, services
from apps.accounts.forms import NewPasswordForm, OperatorAndWorkspaceForm, OperatorForm, WorkspaceForm
from apps.core.errors import Refusal
from apps.ui import paging
from apps.ui.forms import show_refusal
from apps.ui.people import workspaces_of
from apps.workspaces.models import User, Workspace

logger = logging.getLogger(__name__)

_BACKEND = "allauth.account.auth_backends.AuthenticationBackend"


def _posted(request: HttpRequest) -> Any:
    return request.POST if request.method == "POST" else None


def _form_page(request: HttpRequest, template: str, form: forms.Form, **context: Any) -> HttpResponse:
    return render(request, template, {"form": form, **context}, status=400 if form.errors else 200)


@login_required
def home(request: HttpRequest) -> HttpResponse:
    assert isinstance(request.user, User)
    found = list(workspaces_of(request.user)[:2])
    return redirect("overview", found[0].slug) if len(found) == 1 else redirect("workspaces")


@never_cache
@login_required
def workspaces(request: HttpRequest) -> HttpResponse:
    assert isinstance(request.user, User)
    form = WorkspaceForm(_posted(request))
    if form.is_valid():
        try:
            return redirect("overview", services.found_workspace(request.user, **form.values()).slug)
        except Refusal as refusal:
            show_refusal(form, refusal)
    page: paging.Page[Workspace] = paging.numbered(request, workspaces_of(request.user))
    return _form_page(request, "accounts/workspaces.html", form, page=page)


@never_cache
def first_admin(request: HttpRequest, token: str) -> HttpResponse:
    if not links.opens_first_admin(token):
        return render(request, "accounts/dead_link.html", {"for_first_admin": True}, status=404)
    form = (OperatorForm if Workspace.objects.exists() else OperatorAndWorkspaceForm)(_posted(request))
    if form.is_valid():
        try:
            with transaction.atomic():
                operator = services.create_first_admin(form.cleaned_data["email"], form.cleaned_data["password"])
                if isinstance(form, WorkspaceForm):
                    services.found_workspace(operator, **form.values())
        except Refusal as refusal:
            show_refusal(form, refusal)
        else:
            login(request, operator, _BACKEND)
            return redirect("home")
    return _form_page(request, "accounts/first_admin.html", form)


@never_cache
def invitation(request: HttpRequest, token: str) -> HttpResponse:
    offer = services.open_invitation(token)
    if offer is None:
        return render(request, "accounts/dead_link.html", status=404)
    account = User.objects.filter(email=offer.email).first()
    must_sign_in = account is not None and account != request.user
    form = (forms.Form if account else NewPasswordForm)(None if must_sign_in else _posted(request))
    if form.is_valid():
        try:
            if account:
                services.accept(offer, account)
            else:
                login(request, services.accept_as_new_person(offer, form.cleaned_data["password"]), _BACKEND)
            return redirect("overview", offer.workspace.slug)
        except Refusal as refusal:
            show_refusal(form, refusal)
    return _form_page(request, "accounts/invitation.html", form, invitation=offer, must_sign_in=must_sign_in)


class SignIn(allauth.LoginView):
    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return {**super().get_context_data(**kwargs), "is_new_installation": links.nobody_has_an_account()}


class ResetPassword(allauth.PasswordResetView):
    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        if not mail.is_set_up():
            return render(request, "accounts/reset_without_mail.html")
        return super().dispatch(request, *args, **kwargs)

    def form_valid(self, form: forms.Form) -> Any:
        try:
            return super().form_valid(form)
        except OSError as error:
            logger.error("The mail server did not take a password reset: %s", error)
            form.add_error(None, "The email could not be sent. Try again, or ask whoever runs Runcap for a link.")
            return self.form_invalid(form)
