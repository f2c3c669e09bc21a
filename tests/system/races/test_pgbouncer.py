import os
import subprocess
from urllib.parse import urlsplit

import pytest

from tests.api import Api
from tests.harness import free_port
from tests.processes import eventually, is_listening
from tests.system.races.bursts import burst_of_triggers
from tests.tools import require_programs

pytestmark = [pytest.mark.postgresql, pytest.mark.slow]


@pytest.fixture
def pooled(empty_installation, monkeypatch):
    """The installation, behind a PgBouncer that lends a connection for one transaction at a time."""
    installation = empty_installation
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:/usr/sbin")
    require_programs("pgbouncer")
    url, port = urlsplit(installation.environment["RUNCAP_DATABASE_URL"]), free_port()
    password = f" password={url.password}" if url.password else ""
    settings = installation.folder / "pgbouncer.ini"
    settings.write_text(
        f"[databases]\n* = host={url.hostname} port={url.port or 5432} user={url.username}{password}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = any\npool_mode = transaction\ndefault_pool_size = 4\n"
    )
    as_user = ["--user=postgres"] if os.geteuid() == 0 else []  # it refuses to run as root
    with subprocess.Popen(["pgbouncer", "--quiet", *as_user, settings]) as process:
        try:
            eventually(lambda: is_listening(port))
            installation.environment["RUNCAP_DATABASE_URL"] = f"postgresql://{url.username}@127.0.0.1:{port}{url.path}"
            yield installation
        finally:
            process.kill()


def test_it_migrates_and_stays_exact_behind_pgbouncer(pooled):
    servers = [pooled.serve("--workers", "1") for _ in range(2)]
    key = pooled.new_workspace()
    apis = [Api(key, server) for server in servers]
    apis[0].workflow()
    assert burst_of_triggers(apis) == ({"running": 10, "on_hold": 190}, 10)
    assert [pooled.run(what, "verify").returncode for what in ("usage", "audit")] == [0, 0]
