"""Turns the RUNCAP_* environment variables into checked values for the settings."""

import os
import secrets
import ssl
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ
import platformdirs
from django.core.exceptions import ImproperlyConfigured

# config.cli turns this off, before the settings are read, for commands that need an existing installation.
may_create_installation = True


def variable(name: str) -> str:
    return os.environ.get(f"RUNCAP_{name}", "").strip()


def flag(name: str) -> bool:
    value = variable(name).lower()
    if value not in ("", "true", "1", "yes", "false", "0", "no"):
        raise ImproperlyConfigured(f"RUNCAP_{name} must be true or false, not {value!r}.")
    return value in ("true", "1", "yes")


def data_directory() -> Path:
    path = Path(variable("DATA_DIR") or platformdirs.user_data_dir("runcap")).expanduser().resolve()
    try:
        if not may_create_installation:
            with suppress(FileNotFoundError):
                next(path.iterdir(), None)  # only to name a folder that cannot be read
            return path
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
        if not may_create_installation:
            return secrets.token_urlsafe(50)  # Django needs one. See `has_secret_key`.
        # Linking a finished file lets processes that start together agree on one key.
        with tempfile.NamedTemporaryFile("w", dir=data_dir) as draft, suppress(FileExistsError):
            draft.write(secrets.token_urlsafe(50))
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, path)
    return path.read_text().strip()


def has_secret_key(data_dir: Path) -> bool:
    return bool(variable("SECRET_KEY")) or (data_dir / "secret-key").exists()


def public_url() -> str:
    url = variable("URL").rstrip("/")
    parts = urlsplit(url)
    if url and not (parts.scheme in ("http", "https") and parts.hostname and not parts.path):
        raise ImproperlyConfigured(f"RUNCAP_URL must look like https://runcap.example.com, not {url!r}.")
    return url


def broker_tls(url: str) -> dict[str, Any] | None:
    """Left to itself, Kombu accepts any certificate. `ssl_` parameters in the URL take the place of these."""
    options: dict[str, dict[str, Any]] = {
        "rediss": {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True},
        "amqps": {"cert_reqs": ssl.CERT_REQUIRED, "server_hostname": None},  # None stands for the URL's host
    }
    return options.get(url.partition("://")[0].lower())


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
            # On macOS a plain fsync leaves the data in the drive's cache. Other systems ignore fullfsync.
            "init_command": "PRAGMA fullfsync=ON; PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
        },
    }


def _postgresql(url: str, lock_wait_seconds: int) -> dict[str, Any]:
    from config.postgresql.connection import Connection

    config: dict[str, Any] = environ.Env.db_url_config(url)
    config["ENGINE"] = "config.postgresql"
    config["DISABLE_SERVER_SIDE_CURSORS"] = True  # they do not survive PgBouncer
    config["OPTIONS"] = {
        "connect_timeout": 3,  # a server that is silent for this long counts as frozen
        # These end a wait for a host that has vanished, while another answers under its name.
        "keepalives_idle": 5,
        "keepalives_interval": 5,
        "tcp_user_timeout": 20_000,
        "pool": {
            "connection_class": Connection,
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
