"""The file by itself, with no database."""

import errno
import os
import stat
from datetime import UTC, datetime

import pytest
from django.apps import apps

from apps.core.errors import Refusal
from apps.installation.backups import archive
from apps.installation.backups.databases import FROM_POSTGRESQL
from apps.installation.backups.tables import Table
from tests.installation.backups.sample import rewritten

pytestmark = pytest.mark.sqlite

ROWS = [[2**63 - 1, "a\nb\u2028\x00🙂", None], [-1, "", 1.5]]


def fill(writer):
    tables = {"things": archive.TableEntry(["a", "b", "c"], writer.add_rows("things", ROWS), 7)}
    manifest = archive.Manifest(archive.FORMAT, "1", datetime(2027, 1, 1, tzinfo=UTC), [], tables, None, "")
    writer.add_manifest(manifest)


@pytest.fixture
def backup(tmp_path):
    with archive.writing(tmp_path / "backup.zip") as writer:
        fill(writer)
    return tmp_path / "backup.zip"


def refusal(path):
    """None if the file opens, and then it must hold what was written."""
    try:
        with archive.reading(path) as reader:
            assert (list(reader.rows("things")), reader.manifest.tables["things"].last_id) == (ROWS, 7)
    except Refusal as refused:
        return str(refused)


def test_it_is_whole_and_private(backup):
    assert refusal(backup) is None
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert list(backup.parent.iterdir()) == [backup]


def test_it_is_refused_wherever_it_was_cut(backup):
    for length in range(backup.stat().st_size - 1, -1, -1):
        os.truncate(backup, length)
        assert ("cut short" if length >= 2 else "not a Runcap backup") in refusal(backup)


@pytest.mark.parametrize("bits", [0x01, 0x08, 0x40, 0xFF])
def test_a_wrong_byte_is_refused_or_changes_nothing(backup, bits):
    whole, refused = backup.read_bytes(), 0
    for at in range(len(whole)):
        backup.write_bytes(whole[:at] + bytes([whole[at] ^ bits]) + whole[at + 1 :])
        refused += refusal(backup) is not None
    assert refused > len(whole) / 2  # the rest is in ZIP's dates, modes and repeated sizes


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda manifest, _: manifest.update(format=2, tables=None), "from a newer release"),
        (lambda manifest, _: manifest.pop("migrations"), "missing required field `migrations`"),
        (lambda manifest, _: manifest["tables"]["things"].update(rows=3), "things has 2 rows, but should have 3"),
        (lambda _, members: members.clear(), "no item named 'tables/things.jsonl'"),
    ],
)
def test_the_cause_is_named(backup, change, cause):
    assert cause in refusal(rewritten(backup, backup.with_name("changed.zip"), change))


def test_what_is_no_file_is_named(tmp_path):
    assert "No such file" in refusal(tmp_path / "missing.zip")
    assert "Is a directory" in refusal(tmp_path)
    with pytest.raises(Refusal, match="No such file"), archive.writing(tmp_path / "missing" / "backup.zip"):
        pass


@pytest.mark.parametrize("has_links", [True, False])
def test_nothing_is_overwritten_even_if_it_appears_meanwhile(tmp_path, monkeypatch, has_links):
    def no_links(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    if not has_links:
        monkeypatch.setattr(os, "link", no_links)
    path = tmp_path / "backup.zip"
    for _ in range(2):
        with pytest.raises(Refusal, match="already exists"), archive.writing(path):
            path.write_text("precious")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "precious")
    with archive.writing(tmp_path / "other.zip") as writer:
        fill(writer)
    assert refusal(tmp_path / "other.zip") is None


def test_every_kind_of_field_can_travel():
    kinds = {kind for model in apps.get_models(include_auto_created=True) for kind in Table.of(model).kinds.values()}
    assert kinds <= FROM_POSTGRESQL.keys()
