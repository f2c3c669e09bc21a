import json
import logging
import re
import socket
import sys
from pathlib import Path

import httpx
import pytest

from config import logs
from tests.api import Api
from tests.processes import eventually, new_installation

WITH_FAULTS = [sys.executable, str(Path(__file__).with_name("with_faults.py"))]


def entries_in(server):
    """Everything but the greeting and Celery's farewell, which go to standard output."""
    lines = re.sub(r"(Runcap is serving|Data directory|worker: Warm shutdown)[^\n{]+", "", server.log).splitlines()
    assert [line for line in lines if line and not line.startswith("{")] == []
    return [json.loads(line) for line in lines if line]


def test_real_processes_log_json_lines_without_secrets_however_they_fail():
    with new_installation(program=WITH_FAULTS) as installation, socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        installation.environment["RUNCAP_WEBHOOK_ALLOWED_NETWORKS"] = "127.0.0.1"
        key = installation.new_workspace("--admin", "admin@example.com")
        link = re.search(r"/accounts/\S+", installation.output("password", "admin@example.com"))[0]
        server = installation.serve("--workers", "1")
        api = Api(key, server)
        api.workflow()
        url = f"http://127.0.0.1:{refusing.getsockname()[1]}/hush-path"
        webhook = api.create("/webhooks", name="Hook", url=url, event_types=["run.skipped"])
        api.start(payload={"card": "hush-payload"})
        api.limit(0)
        api.start()

        requests = [
            ("/api/v1/runs", '{"workflow": "core/review", "payload": "hush-payload"}'),
            ("/api/v1/decisions", '{"action": "refund", "attributes": {"customer": "hush-attribute"}}'),
            ("/accounts/login/", "login=admin@example.com&password=hush-password"),
            ("/invitations/hush-invitation/", ""),
            (link, ""),
        ]
        with httpx.Client(base_url=server.url, trust_env=False, verify=False, timeout=60) as web:
            for path, body in requests:
                for where in ("in Django", "in Granian"):
                    headers = {"Authorization": f"Bearer {key}", "X-Fail": where}
                    assert web.post(path, content=body, headers=headers).status_code == 500
            assert web.post(link).status_code == 403  # it has no CSRF token
            assert web.get(link, headers={"Host": "hush-host"}).status_code == 400

        eventually(
            lambda: all(sign in server.log for sign in ("run planted", "in fail_in_the_sweep", "was not caught"))
        )
        server.stop()

        secrets = [key, webhook["secret"], link.split("-")[-1].strip("/")]
        secrets += [f"hush-{name}" for name in ("payload", "attribute", "password", "invitation", "path")]
        quoted = (installation.folder / "quoted.txt").read_text()
        assert [secret for secret in secrets if secret not in quoted] == []
        assert [secret for secret in [*secrets, "hush"] if secret in server.log] == []

        # What is left is still enough to find the fault.
        entries = entries_in(server)
        crash = next(entry for entry in entries if entry.get("route") == "/api/v1/runs")
        assert (crash["level"], crash["method"], crash["status"], crash["error"]) == ("ERROR", "POST", 500, "KeyError")
        assert "in fail_in_the_database" in crash["traceback"]
        assert re.search("SQLITE_ERROR|InvalidTextRepresentation: 22P02", crash["traceback"])
        from_granian = next(entry for entry in entries if entry["logger"].startswith("_granian"))
        assert from_granian["error"] == "ValueError"
        assert "in fail_outside_django" in from_granian["traceback"]
        assert {"django.security.csrf", "py.warnings", "a.library"} <= {entry["logger"] for entry in entries}


def as_text(name, message, *arguments, error=None):
    handler = logs.Handler()
    handler.setFormatter(logs.Text())
    raised = error and (type(error), error, None)
    return handler.format(logging.LogRecord(name, logging.ERROR, "", 0, message, arguments, raised)).partition(" ")[2]


@pytest.mark.sqlite
def test_text_is_as_careful_as_json():
    assert as_text(
        "apps.x", "The %s of %d: %s", "turn", 7, ConnectionRefusedError(111, "hush"), error=KeyError("hush")
    ) == (
        "ERROR apps.x: The turn of 7: ConnectionRefusedError: Connection refused\n"
        "Traceback (most recent call last):\nKeyError"
    )
    assert as_text("kombu", f"No redis://me:p@ss@host/0 for rc_{'0' * 48} at /welcome/first:1:hush/\nhush") == (
        "ERROR kombu: No redis://[withheld]@host/0 for [withheld] at /welcome/[withheld]/"
    )
    assert as_text("kombu", "Only %d", "hush") == "ERROR kombu: Only %d"


@pytest.mark.sqlite
@pytest.mark.parametrize(("choice", "outcome"), [("Text", "WARNING apps: Hello"), ("xml", "must be json or text")])
def test_the_format_can_be_chosen(installation, choice, outcome):
    installation.environment["RUNCAP_LOG_FORMAT"] = choice
    assert outcome in installation.python("import logging; logging.getLogger('apps').warning('Hello')").stderr
