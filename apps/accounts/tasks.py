from django.contrib.sessions.backends.db import SessionStore

from apps.core.jobs import every


@every(3600)
def clear_expired_sessions() -> None:
    SessionStore.clear_expired()
