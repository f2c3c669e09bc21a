"""What follows from a RUNCAP_URL that begins with https."""

from config.settings.base import PUBLIC_URL

SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = PUBLIC_URL.startswith("https://")
