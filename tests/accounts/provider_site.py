"""An OpenID provider made of django-oauth-toolkit, run as its own program: provider_site.py FOLDER PORT."""

import json
import sys
from pathlib import Path

import django
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from django.conf import settings

folder, port = Path(sys.argv[1]), int(sys.argv[2])
key = rsa.generate_private_key(65537, 2048).private_bytes(
    serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
)
settings.configure(
    SECRET_KEY="only for tests",
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": folder / "provider.sqlite3"}},
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "oauth2_provider"],
    MIGRATION_MODULES=dict.fromkeys(["auth", "contenttypes", "oauth2_provider"]),
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
    ],
    SESSION_ENGINE="django.contrib.sessions.backends.signed_cookies",
    SESSION_COOKIE_NAME="provider_session",
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}],
    STATIC_URL="/static/",
    LOGIN_URL="/login/",
    OAUTH2_PROVIDER={
        "OIDC_ENABLED": True,
        "OIDC_RSA_PRIVATE_KEY": key.decode(),
        "OAUTH2_VALIDATOR_CLASS": f"{__name__}.Validator",
        "PKCE_REQUIRED": True,
        "SCOPES": {"openid": "Who you are", "profile": "Your name", "email": "Your address"},
    },
)
django.setup()

from django.contrib.auth import login  # noqa: E402
from django.contrib.auth.models import User  # noqa: E402
from django.core.management import call_command  # noqa: E402
from django.core.servers.basehttp import run  # noqa: E402
from django.core.wsgi import get_wsgi_application  # noqa: E402
from django.http import HttpResponse, HttpResponseRedirect  # noqa: E402
from django.urls import include, path  # noqa: E402
from oauth2_provider.models import Application  # noqa: E402
from oauth2_provider.oauth2_validators import OAuth2Validator  # noqa: E402


def directory():
    """The test writes this: the client's registration, and what is said of each person."""
    return json.loads((folder / "directory.json").read_text())


class Validator(OAuth2Validator):
    def get_id_token_dictionary(self, token, token_handler, request):
        claims, expiry = super().get_id_token_dictionary(token, token_handler, request)
        return claims | directory()["people"][request.user.username]["id_token"], expiry

    def get_userinfo_claims(self, request):
        return directory()["people"][request.user.username]["userinfo"]


def sign_in(request):
    if request.method == "GET":
        return HttpResponse(
            '<form method="post"><label>Username <input name="name"></label><button>Next</button></form>'
        )
    Application.objects.update_or_create(
        client_id="runcap",
        defaults={
            "name": "Runcap",
            "client_type": "confidential",
            "authorization_grant_type": "authorization-code",
            "algorithm": "RS256",
            "hash_client_secret": False,
            **directory()["client"],
        },
    )
    login(request, User.objects.get_or_create(username=request.POST["name"])[0])
    return HttpResponseRedirect(request.GET["next"])


urlpatterns = [path("login/", sign_in), path("o/", include("oauth2_provider.urls"))]

call_command("migrate", run_syncdb=True, verbosity=0)
run("127.0.0.1", port, get_wsgi_application(), threading=True)
