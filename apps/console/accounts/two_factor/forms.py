from typing import Any

from allauth.core import context, ratelimit
from allauth.mfa.base import forms as base
from allauth.mfa.models import Authenticator
from allauth.mfa.totp.forms import ActivateTOTPForm
from django import forms


def _code_field(help_text: str = "") -> forms.CharField:
    attrs = {"autocomplete": "one-time-code", "inputmode": "numeric", "autofocus": bool(help_text), "class": "code"}
    return forms.CharField(label="Code", max_length=32, help_text=help_text, widget=forms.TextInput(attrs))


class ActivateForm(ActivateTOTPForm):
    code = _code_field()

    def secret_in_groups(self) -> str:
        return " ".join(self.secret[start : start + 4] for start in range(0, len(self.secret), 4))


class _CodeForm(base.BaseAuthenticateForm):
    code = _code_field("The six digits in your authenticator app, or one of your recovery codes.")

    def clean_code(self) -> Any:
        # At five tries in five minutes alone, someone who knows the password would guess a code within months.
        newest = Authenticator.objects.filter(user=self.user).order_by("pk").last()
        allowance = {"action": "second_factor", "key": str(newest and newest.pk)}
        if not ratelimit.consume(context.request, **allowance):
            raise forms.ValidationError("Too many wrong codes. Try again tomorrow, or ask whoever runs Runcap.")
        code = super().clean_code()
        ratelimit.clear(context.request, **allowance)
        return code


class AuthenticateForm(_CodeForm, base.AuthenticateForm):
    pass


class ReauthenticateForm(_CodeForm, base.ReauthenticateForm):
    pass
