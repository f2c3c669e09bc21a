"""The backup file: a ZIP archive of a manifest and each table's rows. docs/backups.md describes it.

Every later release must read what this one writes, so a change that an older reader would get wrong takes a new FORMAT.
"""

import errno
import io
import os
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import msgspec

from apps.core.errors import Conflict, Invalid

FORMAT = 1

_MANIFEST = "manifest.json"
_CHUNK_BYTES = 2**20
# What zipfile raises depends on which bytes are wrong.
_DAMAGE = (BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, ValueError, OSError, msgspec.DecodeError)


class TableEntry(msgspec.Struct):
    columns: list[str]
    rows: int
    # The highest id ever given out, where the database gives them. Its row may be gone.
    last_id: int | None


class _Versioned(msgspec.Struct):
    format: int


class Manifest(_Versioned):
    release: str
    made_at: datetime
    migrations: list[tuple[str, str]]
    tables: dict[str, TableEntry]
    secret_key: str | None  # None if the operator supplies it
    secret_key_check: str

    @property
    def rows(self) -> int:
        return sum(table.rows for table in self.tables.values())


def _member(table: str) -> str:
    return f"tables/{table}.jsonl"


class Writer:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive

    def add_rows(self, table: str, rows: Iterable[Sequence[Any]]) -> int:
        """Returns how many there were."""
        encode_into, chunk, count = msgspec.json.Encoder().encode_into, bytearray(), 0
        with self._archive.open(_member(table), "w", force_zip64=True) as member:
            for row in rows:
                count += 1
                encode_into(row, chunk, -1)
                chunk += b"\n"
                if len(chunk) >= _CHUNK_BYTES:
                    member.write(chunk)
                    chunk.clear()
            member.write(chunk)
        return count

    def add_manifest(self, manifest: Manifest) -> None:
        self._archive.writestr(_MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)))


@contextmanager
def writing(path: Path) -> Iterator[Writer]:
    """The file gets its name only once it is whole and on disk, and only its owner may read it."""
    try:
        _require_free(path)
        descriptor, draft = tempfile.mkstemp(prefix=".runcap-backup-", suffix=".partial", dir=path.parent)
        try:
            with os.fdopen(descriptor, "wb") as file:
                with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
                    yield Writer(archive)
                file.flush()
                os.fsync(descriptor)
            _give_name(Path(draft), path)
        finally:
            Path(draft).unlink(missing_ok=True)
        sync_folder(path.parent)
    except FileExistsError:
        raise Conflict(f"{path} already exists, and a backup overwrites nothing. Choose another name.") from None
    except OSError as error:
        raise Invalid(f"Cannot write the backup {path}: {error.strerror}.") from None


def _require_free(path: Path) -> None:
    if os.path.lexists(path):
        raise FileExistsError


def _give_name(draft: Path, path: Path) -> None:
    try:
        os.link(draft, path)  # unlike renaming, it fails if the name has been taken meanwhile
    except OSError as error:
        # Many network shares and removable disks have no links.
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
            raise
        _require_free(path)
        draft.rename(path)


def sync_folder(folder: Path) -> None:
    with suppress(PermissionError):  # a drop folder can be written but not opened
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class Reader:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        text = archive.read(_MANIFEST)
        if (version := msgspec.json.decode(text, type=_Versioned).format) > FORMAT:
            raise Conflict(
                f"This backup is from a newer release of Runcap: it has format {version}, and this release reads "
                f"up to {FORMAT}. Nothing was changed. Upgrade Runcap to use it."
            )
        self.manifest = msgspec.json.decode(text, type=Manifest)

    def check(self) -> None:
        """Reads every table to its end, where zipfile compares its checksum."""
        for table, entry in self.manifest.tables.items():
            with self._archive.open(_member(table)) as member:
                rows = 0
                while chunk := member.read(_CHUNK_BYTES):
                    rows += chunk.count(b"\n")
            if rows != entry.rows:
                raise BadZipFile(f"{table} has {rows:,} rows, but should have {entry.rows:,}")

    def rows(self, table: str) -> Iterator[list[Any]]:
        with io.BufferedReader(self._archive.open(_member(table)), _CHUNK_BYTES) as lines:  # type: ignore[type-var]
            yield from map(msgspec.json.Decoder(list[int | float | str | None]).decode, lines)


@contextmanager
def reading(path: Path) -> Iterator[Reader]:
    """Checks the whole file before it gives any of it."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}.") from None
    with file:
        if not file.seekable():
            raise Invalid(f"Cannot read {path}: a backup is read twice, so it must be a file and not a pipe.")
        if file.read(2) != b"PK":
            raise Invalid(f"{path} is not a Runcap backup: it is not a ZIP archive. Nothing was changed.")
        try:
            archive = ZipFile(file)
        except _DAMAGE:
            raise Invalid(f"{path} was cut short, or its end is damaged. Nothing was changed.") from None
        if _MANIFEST not in archive.namelist():
            raise Invalid(f"{path} is damaged or is not a Runcap backup: it has no {_MANIFEST}. Nothing was changed.")
        try:
            reader = Reader(archive)
            reader.check()
        except _DAMAGE as error:
            cause = error.args[-1] if error.args else "its data ends early"
            raise Invalid(f"{path} is damaged: {cause}. Nothing was changed.") from None
        yield reader
