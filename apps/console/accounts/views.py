"""The pages outside any workspace."""

from typing import Any

from allauth.account.utils import perform_login
from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django import forms
from django.conf import settings
from django.contrib.auth.decorators import login_required
from django.db import transaction
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache

from apps.accounts import links, services
from apps.console.accounts.forms import NewPasswordForm, OperatorAndWorkspaceForm, OperatorForm, WorkspaceForm
from apps.core.errors import Refusal
from apps.ui import paging
from apps.ui.forms import show_refusal
from apps.ui.people import workspaces_of
from apps.ui.submissions import once
from apps.workspaces.models import User, Workspace


def _posted(request: HttpRequest) -> Any:
    return request.POST if request.method == "POST" else None


def _form_page(request: HttpRequest, template: str, form: forms.Form, **context: Any) -> HttpResponse:
    return render(request, template, {"form": form, **context}, status=400 if form.errors else 200)


def _sign_in(request: HttpRequest, person: User, next_url: str) -> HttpResponse:
    """Through django-allauth, like every other way in, so that none can skip a second factor."""
    response: HttpResponse = perform_login(request, person, redirect_url=next_url)
    return response


@login_required
def home(request: HttpRequest) -> HttpResponse:
    assert isinstance(request.user, User)
    found = list(workspaces_of(request.user)[:2])
    return redirect("overview", found[0].slug) if len(found) == 1 else redirect("workspaces")


@never_cache
@login_required
def workspaces(request: HttpRequest) -> HttpResponseBase:
    return once(request, lambda: _workspaces(request))


def _workspaces(request: HttpRequest) -> HttpResponse:
    assert isinstance(request.user, User)
    form = WorkspaceForm(_posted(request))
    if form.is_valid():
        try:
            return redirect("overview", services.found_workspace(request.user, **form.values()).slug)
        except Refusal as refusal:
            show_refusal(form, refusal)
    page: paging.Page[Workspace] = paging.numbered(request, workspaces_of(request.user))
    return _form_page(request, "console/accounts/workspaces.html", form, page=page)


@never_cache
def first_admin(request: HttpRequest, token: str) -> HttpResponse:
    if not links.opens_first_admin(token):
        return render(request, "console/accounts/dead_link.html", {"for_first_admin": True}, status=404)
    form = (OperatorForm if Workspace.objects.exists() else OperatorAndWorkspaceForm)(_posted(request))
    if form.is_valid():
        try:
            with transaction.atomic():
                operator = services.create_first_admin(form.cleaned_data["email"], form.cleaned_data.get("password"))
                if isinstance(form, WorkspaceForm):
                    services.found_workspace(operator, **form.values())
        except Refusal as refusal:
            show_refusal(form, refusal)
        else:
            return redirect("home") if settings.OIDC_ONLY else _sign_in(request, operator, reverse("home"))
    return _form_page(request, "console/accounts/first_admin.html", form)


@never_cache
def invitation(request: HttpRequest, token: str) -> HttpResponse:
    offer = services.open_invitation(token)
    if offer is None:
        return render(request, "console/accounts/dead_link.html", status=404)
    account = User.objects.filter(email=offer.email).first()
    must_sign_in = account != request.user if account else settings.OIDC_ONLY
    form = (forms.Form if account else NewPasswordForm)(None if must_sign_in else _posted(request))
    if form.is_valid():
        overview = reverse("overview", args=[offer.workspace.slug])
        try:
            if not account:
                return _sign_in(request, services.accept_as_new_person(offer, form.cleaned_data["password"]), overview)
            services.accept(offer, account)
            return redirect(overview)
        except Refusal as refusal:
            show_refusal(form, refusal)
    context = {"invitation": offer, "has_account": bool(account), "must_sign_in": must_sign_in}
    return _form_page(request, "console/accounts/invitation.html", form, **context)


@never_cache
@login_required
def own_account(request: HttpRequest) -> HttpResponse:
    factors = {factor.type: factor for factor in Authenticator.objects.filter(user=request.user)}
    codes = factors.get(Authenticator.Type.RECOVERY_CODES)
    context = {
        "authenticator": factors.get(Authenticator.Type.TOTP),
        "codes_left": len(codes.wrap().get_unused_codes()) if codes else 0,
        "is_linked": SocialAccount.objects.filter(user=request.user, provider=settings.OIDC_ISSUER).exists(),
    }
    return render(request, "console/accounts/account.html", context)
