import re
import sqlite3
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from tests.api import Api
from tests.harness import free_port
from tests.processes import eventually


def printed(server, label):
    return re.search(rf"{label}: +(\S+)", server.log)[1]


@pytest.mark.slow
def test_the_demo_is_an_installation_of_its_own_with_live_traffic(installation):
    installation.new_workspace(slug="real")
    files = {path: path.stat().st_mtime_ns for path in installation.data_dir.rglob("*")}
    nowhere = f"127.0.0.1:{free_port()}"
    real_environment = dict(installation.environment)
    installation.environment |= {
        "RUNCAP_BROKER_URL": f"redis://{nowhere}",
        "CELERY_BROKER_URL": f"redis://{nowhere}",
        "RUNCAP_URL": f"https://{nowhere}",
    }
    server = installation.serve("--dem", "--workers", "1")  # argparse takes any beginning of an option
    folder, api = Path(printed(server, "Data directory")), Api(printed(server, "API key"), server)
    assert f"serving at {server.url}" in server.log

    with httpx.Client(base_url=server.url, trust_env=False, follow_redirects=True) as browser:
        form = browser.get("/admin/limits/limit/")
        person = {"login": printed(server, "Sign in as"), "password": printed(server, "Password")}
        page = browser.post(form.url, data=person | {"csrfmiddlewaretoken": browser.cookies["csrftoken"]})
        assert "Payments tokens per month" in page.text

    waiting = eventually(lambda: api.results("/runs?status=on_hold"))[-1]
    eventually(lambda: api.run(waiting)["started_at"], seconds=90)
    with closing(sqlite3.connect(folder / "runcap.sqlite3")) as database:
        cursor = "SELECT min(last_id) FROM usage_cursor"
        rolled = database.execute(cursor).fetchone()
        eventually(lambda: database.execute(cursor).fetchone() > rolled)

    assert server.stop() == 0
    assert "ERROR" not in server.log
    assert not folder.exists()
    assert {path: path.stat().st_mtime_ns for path in installation.data_dir.rglob("*")} == files
    installation.environment = real_environment
    assert "Created" in installation.output("workspace", "create", "acme")


def test_the_first_admin_link_is_printed_only_while_nobody_has_an_account(installation):
    server = installation.serve("--workers", "1", "--no-jobs")
    link = server.log.split()[-1]
    assert httpx.get(link, trust_env=False).status_code == 200
    server.stop()

    installation.manage("createsuperuser", "--no-input", "--email", "operator@example.com").check_returncode()
    assert "first admin" not in installation.serve("--workers", "1", "--no-jobs").log
