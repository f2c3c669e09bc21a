from contextlib import suppress

from django.conf import settings

DEFAULT_BIND = "127.0.0.1:8000"


def absolute_url(path: str) -> str:
    """A link for use outside the current request. It never trusts a Host header."""
    return (settings.PUBLIC_URL or _last_served_url()) + path


def remember_served_url(url: str) -> None:
    """Lets other commands print links to a server that was started with --bind."""
    path = settings.DATA_DIR / "served-at"
    with suppress(OSError):  # a full disk must not keep the server from starting
        path.touch(mode=0o600)
        path.write_text(url)


def _last_served_url() -> str:
    path = settings.DATA_DIR / "served-at"
    return (path.read_text() if path.exists() else "") or f"http://{DEFAULT_BIND}"
