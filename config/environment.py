"""Turns the RUNCAP_* environment variables into checked values for the settings."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ
import platformdirs
from django.core.exceptions import ImproperlyConfigured


def variable(name: str) -> str:
    return os.environ.get(f"RUNCAP_{name}", "").strip()


def data_directory() -> Path:
    path = Path(variable("DATA_DIR") or platformdirs.user_data_dir("runcap")).expanduser().resolve()
    try:
        path.mkdir(parents=True, exist_ok=True)
        # A folder that holds other things keeps its mode; Runcap's files in it are private anyway.
        if not any(path.iterdir()):
            path.chmod(0o700)
        (path / "broker").mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise ImproperlyConfigured(f"RUNCAP_DATA_DIR: cannot use {path}: {error.strerror}.") from None
    return path


def secret_key(data_dir: Path) -> str:
    if given := variable("SECRET_KEY"):
        return given
    path = data_dir / "secret-key"
    if not path.exists():
        # Linking a finished file lets processes that start together agree on one key.
        with tempfile.NamedTemporaryFile("w", dir=data_dir) as draft, suppress(FileExistsError):
            draft.write(secrets.token_urlsafe(50))
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, path)
    return path.read_text().strip()


def public_url() -> str:
    url = variable("URL").rstrip("/")
    parts = urlsplit(url)
    if url and not (parts.scheme in ("http", "https") and parts.hostname and not parts.path):
        raise ImproperlyConfigured(f"RUNCAP_URL must look like https://runcap.example.com, not {url!r}.")
    return url


def database(data_dir: Path, lock_wait_seconds: int) -> dict[str, Any]:
    url = variable("DATABASE_URL")
    if not url:
        return _sqlite(data_dir / "runcap.sqlite3", lock_wait_seconds)
    if url.startswith("sqlite:///"):
        return _sqlite(Path(url.removeprefix("sqlite:///")).resolve(), lock_wait_seconds)
    if url.startswith(("postgres://", "postgresql://")):
        return _postgresql(url, lock_wait_seconds)
    raise ImproperlyConfigured("RUNCAP_DATABASE_URL must begin with postgresql:// or sqlite:///.")


def _sqlite(path: Path, lock_wait_seconds: int) -> dict[str, Any]:
    return {
        "ENGINE": "config.sqlite",
        "NAME": str(path),
        "CONN_MAX_AGE": None,
        "OPTIONS": {
            "transaction_mode": "IMMEDIATE",
            "timeout": lock_wait_seconds,
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
        },
    }


def _postgresql(url: str, lock_wait_seconds: int) -> dict[str, Any]:
    config: dict[str, Any] = environ.Env.db_url_config(url)
    config["ENGINE"] = "config.postgresql"
    config["DISABLE_SERVER_SIDE_CURSORS"] = True  # they do not survive PgBouncer
    config["OPTIONS"] = {
        "connect_timeout": lock_wait_seconds,
        "pool": {
            "min_size": 1,
            "max_size": 10,
            "timeout": lock_wait_seconds,
            # By default the pool backs off for minutes, and so would stay down long after the database is back.
            "reconnect_timeout": 1,
            "reconnect_failed": _try_again_if_awaited,
        },
        **config.get("OPTIONS", {}),
    }
    return config


def _try_again_if_awaited(pool: Any) -> None:
    if pool.get_stats()["requests_waiting"]:
        pool.check()
