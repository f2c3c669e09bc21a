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

# For each web process: the most at once, the most for one workspace, and the seconds that a request may wait for room.
CONCURRENCY_LIMITS = {
    # A queued command has no thread.
    "commands": (384, 96, 2),
    # These have threads, which share the interpreter, so a workspace's heavy reads must be few.
    "API requests": (24, 4, 4),
    # Batches, large commands and those whose key must be looked up. They never wait behind reads.
    "commands being read": (24, 2, 4),
    "pages": (8, 8, 10),
    "monitoring": (12, 4, 10),
    # The rest of a request that has waited or is streaming. It may have changed something, so it is never refused.
    "resumed": (12, 2, None),
    "large bodies": (64 * 2**20, 16 * 2**20, 4),
    # These are in memory already, so they hardly wait.
    "large answers": (128 * 2**20, 32 * 2**20, 0.2),
}
MOST_LONG_POLLS = 10_000
# A body has this long to arrive or to be read, and a second more for each 64 KiB that does or is.
BODY_TIMEOUT_SECONDS = 10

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
