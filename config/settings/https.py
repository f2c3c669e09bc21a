"""What follows from a RUNCAP_URL that begins with https. Runcap itself speaks plain HTTP, behind a proxy."""

from urllib.parse import urlsplit

from config.settings.base import PUBLIC_URL

if PUBLIC_URL.startswith("https://"):
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    # Only pages are redirected, and only if the proxy says that they came over HTTP: see config.https.
    SECURE_SSL_REDIRECT = True
    SECURE_SSL_HOST = urlsplit(PUBLIC_URL).netloc
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_HSTS_SECONDS = 365 * 86400
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
