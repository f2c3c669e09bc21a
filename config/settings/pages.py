from config.settings.base import BASE_DIR
from config.settings.https import *  # noqa: F403
from config.settings.mail import *  # noqa: F403
from config.settings.monitoring import *  # noqa: F403
from config.settings.sign_in import *  # noqa: F403

PAGE_APPS = [
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "csp",
    "apps.ui",
    "apps.accounts",
    "apps.console",
]

# For pages. The API has no cookies, so apps.installation.asgi serves it without these.
MIDDLEWARE = [
    "config.https.HttpsUnlessToldOtherwise",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "apps.ui.middleware.ContentSecurityPolicy",
    "apps.ui.middleware.BoundedForms",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "apps.ui.middleware.HtmxRedirects",
    "allauth.account.middleware.AccountMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [BASE_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
            "builtins": ["apps.ui.components"],
        },
    }
]

STATIC_URL = "/static/"
# Assets are served from the installed packages, so there is no collectstatic step.
WHITENOISE_USE_FINDERS = True

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "script-src": ["'self'"],
        "style-src": ["'self'"],
        "img-src": ["'self'"],
        "object-src": ["'none'"],
        "base-uri": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
    }
}
# django-unfold's Alpine evaluates its attributes, and its templates carry styles. Inline scripts stay barred.
ADMIN_CONTENT_SECURITY_ADDITIONS = {
    "script-src": ["'unsafe-eval'"],
    "style-src": ["'unsafe-inline'"],
    "img-src": ["data:"],
}
