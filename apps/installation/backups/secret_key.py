"""The secret key signs sessions and links, so it goes with the data. One that the operator supplies stays theirs."""

import os
import tempfile
from pathlib import Path

from django.conf import settings
from django.utils.crypto import salted_hmac

from apps.installation.backups.archive import Manifest, sync_folder
from config import environment


def generated() -> str | None:
    is_generated = environment.has_secret_key(settings.DATA_DIR) and not environment.variable("SECRET_KEY")
    return str(settings.SECRET_KEY) if is_generated else None


def check_value() -> str:
    """Tells whether two keys are the same, without giving either away."""
    return salted_hmac("runcap.backup", "", algorithm="sha256").hexdigest()[:16]


def adopt(manifest: Manifest) -> str | None:
    """Makes the backup's key this installation's. Returns what the operator should know, if anything."""
    if manifest.secret_key_check == check_value():
        return None
    if manifest.secret_key is None or generated() is None:
        return (
            "The secret key is not the one that this backup was made under, so people must sign in again, and links "
            "to set a password no longer work. To avoid that, set RUNCAP_SECRET_KEY to the former key."
        )
    path = settings.DATA_DIR / "secret-key"
    # The data directory may have served another database, so its key is not thrown away.
    _write(path.with_name(f"secret-key.{check_value()}"), str(settings.SECRET_KEY))
    _write(path, manifest.secret_key)
    return None


def _write(path: Path, key: str) -> None:
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
        draft.write(key)
        draft.flush()
        os.fsync(draft.fileno())
    Path(draft.name).replace(path)
    sync_folder(path.parent)
