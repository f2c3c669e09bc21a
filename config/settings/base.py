from pathlib import Path
from urllib.parse import urlsplit

import django_stubs_ext

from config import environment

django_stubs_ext.monkeypatch()

BASE_DIR = Path(__file__).resolve().parent.parent.parent
DATA_DIR = environment.data_directory()

# How long a request waits for its workspace before it is answered 503 `busy`.
LOCK_WAIT_SECONDS = 5
SWEEP_INTERVAL_SECONDS = 1

# The concurrency limit of each web process. See apps.installation.overload.
REQUESTS_AT_ONCE = 96
REQUESTS_AT_ONCE_FOR_A_KEY = 64
MOST_WAITING_REQUESTS = 384
REQUEST_QUEUE_TIMEOUT_SECONDS = 2

# Empty unless the operator sets it; `runcap serve` then fills in the address that it binds.
PUBLIC_URL = environment.public_url()

DEBUG = False
SECRET_KEY = environment.secret_key(DATA_DIR)
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
if PUBLIC_URL:
    _host = urlsplit(PUBLIC_URL).hostname or ""
    ALLOWED_HOSTS.append(f"[{_host}]" if ":" in _host else _host)
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]

ROOT_URLCONF = "config.urls"
DATABASES = {"default": environment.database(DATA_DIR, LOCK_WAIT_SECONDS)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

TIME_ZONE = "UTC"
USE_I18N = False

AUTH_USER_MODEL = "workspaces.User"
ANONYMOUS_USER_NAME = None
SIMPLE_HISTORY_REVERT_DISABLED = True
