"""Passwords, single sign-on and two-factor sign-in."""

from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

from config import environment

OIDC_ISSUER = environment.variable("OIDC_ISSUER").removesuffix("/.well-known/openid-configuration").rstrip("/")
OIDC_CLIENT_ID = environment.variable("OIDC_CLIENT_ID")
OIDC_CLIENT_SECRET = environment.variable("OIDC_CLIENT_SECRET")
OIDC_NAME = environment.variable("OIDC_NAME") or "single sign-on"
OIDC_ONLY = environment.flag("OIDC_ONLY")

_needed = {"ISSUER": OIDC_ISSUER, "CLIENT_ID": OIDC_CLIENT_ID, "CLIENT_SECRET": OIDC_CLIENT_SECRET}
if OIDC_ONLY or any(_needed.values()):
    if _missing := [f"RUNCAP_OIDC_{name}" for name, value in _needed.items() if not value]:
        raise ImproperlyConfigured(f"Single sign-on also needs {' and '.join(_missing)}.")
    # The provider's tokens are believed because of where they come from, so that must be beyond doubt.
    _issuer = urlsplit(OIDC_ISSUER)
    _schemes = ("https", "http") if _issuer.hostname in ("localhost", "127.0.0.1", "::1") else ("https",)
    if _issuer.scheme not in _schemes or not _issuer.hostname or len(OIDC_ISSUER) > 200:
        raise ImproperlyConfigured(f"RUNCAP_OIDC_ISSUER must look like https://id.example.com, not {OIDC_ISSUER!r}.")

SOCIALACCOUNT_ADAPTER = "apps.accounts.sso.adapter.SocialAccountAdapter"

MFA_ALLOW_UNVERIFIED_EMAIL = True  # nobody signs up here, so django-allauth verifies no address
MFA_FORMS = {
    "activate_totp": "apps.console.accounts.two_factor.forms.ActivateForm",
    "authenticate": "apps.console.accounts.two_factor.forms.AuthenticateForm",
    "reauthenticate": "apps.console.accounts.two_factor.forms.ReauthenticateForm",
}
MFA_RECOVERY_CODES_SHOW_ONCE = True
MFA_TOTP_ISSUER = "Runcap"
MFA_TOTP_TOLERANCE = 1  # a code still counts if it changed while it was typed

AUTHENTICATION_BACKENDS = [
    # A session names its backend, so turning passwords off also ends the sessions that they began.
    "apps.accounts.backends.NoPasswords" if OIDC_ONLY else "allauth.account.auth_backends.AuthenticationBackend",
    "guardian.backends.ObjectPermissionBackend",
]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]

LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "home"
ACCOUNT_ADAPTER = "apps.accounts.adapter.AccountAdapter"
ACCOUNT_USER_MODEL_USERNAME_FIELD = None
ACCOUNT_LOGIN_METHODS = {"email"}
ACCOUNT_SIGNUP_FIELDS = ["email*", "password1*"]
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_EMAIL_UNKNOWN_ACCOUNTS = False
ACCOUNT_EMAIL_SUBJECT_PREFIX = ""
ACCOUNT_LOGIN_ON_PASSWORD_RESET = True
ACCOUNT_SESSION_REMEMBER = True
# Added to django-allauth's own, which allow five wrong passwords or codes for an account in five minutes.
ACCOUNT_RATE_LIMITS = {"second_factor": "30/d/key", "single_sign_on": "60/m/ip"}
# Failed sign-ins are counted by address, which behind a proxy is in X-Forwarded-For.
_proxies = environment.variable("PROXY_COUNT") or "0"
if not _proxies.isdecimal():
    raise ImproperlyConfigured(f"RUNCAP_PROXY_COUNT must be the number of proxies before Runcap, not {_proxies!r}.")
ALLAUTH_TRUSTED_PROXY_COUNT = int(_proxies)
# The counts are kept in the database, so that every process sees the same ones.
CACHES = {
    "default": {
        "BACKEND": "apps.accounts.attempts.AttemptsCache",
        "LOCATION": "accounts_attempts",
        "OPTIONS": {"MAX_ENTRIES": 100_000},
    }
}
