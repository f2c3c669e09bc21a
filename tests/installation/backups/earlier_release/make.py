"""Makes the archives in this folder with the code of commit 229f7c8. It needs git's history and pg_dump.

.venv/bin/python -m tests.installation.backups.earlier_release.make postgresql://postgres@127.0.0.1/postgres
"""

import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.harness import ROOT, Installation

COMMIT = "229f7c8"
HERE = Path(__file__).resolve().parent


def make(source, postgresql_url):
    """The archive holds the data directory, a backup, the API's answers and, for PostgreSQL, a dump."""
    with Installation(postgresql_url) as installation:
        folder = installation.folder
        environment = installation.environment | {"PYTHONPATH": source, "DJANGO_SETTINGS_MODULE": "config.settings"}

        def run(*command):
            return subprocess.run(command, env=environment, cwd=source, stdout=subprocess.PIPE, check=True).stdout

        assert run(sys.executable, "-P", "-c", "import apps; print(apps.__file__)").decode().startswith(source)
        (folder / "answers.json").write_bytes(run(sys.executable, "-P", HERE / "fill.py"))
        run(sys.executable, "manage.py", "backup", folder / "backup.zip")
        if postgresql_url:
            dump = run("pg_dump", "--inserts", "--no-owner", environment["RUNCAP_DATABASE_URL"]).splitlines(True)
            (folder / "dump.sql").write_bytes(b"".join(line for line in dump if not line.startswith(b"\\")))  # psql's
        shutil.make_archive(HERE / f"{COMMIT}-{'postgresql' if postgresql_url else 'sqlite'}", "xztar", folder)


if __name__ == "__main__":
    with TemporaryDirectory() as source:
        files = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
        subprocess.run(["tar", "-x", "-C", source], input=files, check=True)
        for url in ("", sys.argv[1]):
            make(source, url)
