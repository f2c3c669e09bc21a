import json
import logging
import re
import socket
import sys
from pathlib import Path

import httpx
import pytest
from django.db import connection, transaction
from urllib3.util import parse_url

from config import logs, redaction
from tests.api import Api
from tests.processes import eventually, new_installation

WITH_FAULTS = [sys.executable, str(Path(__file__).with_name("with_faults.py"))]


def entries_in(server):
    """Everything but the greeting, which goes to standard output."""
    lines = re.sub(r"(Runcap is serving|Data directory)[^\n{]+", "", server.log).splitlines()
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
        assert (crash["level"], crash["method"], crash["status"]) == ("ERROR", "POST", 500)
        assert crash["error"] == "KeyError: [withheld]"
        assert "in fail_in_the_database" in crash["traceback"]
        assert re.search("SQLITE_ERROR .*JSON path|22P02 invalid input syntax for type integer", crash["traceback"])
        from_granian = next(entry for entry in entries if entry["logger"].startswith("_granian"))
        assert from_granian["error"].startswith("ValueError: /api/v1/runs")
        assert "in fail_outside_django" in from_granian["traceback"]
        assert "CSRF cookie not set" in server.log
        assert {"django.security.csrf", "py.warnings", "a.library"} <= {entry["logger"] for entry in entries}


def as_text(name, message, *arguments, error=None):
    handler = logs.Handler()
    handler.setFormatter(logs.Text())
    raised = error and (type(error), error, None)
    return handler.format(logging.LogRecord(name, logging.ERROR, "", 0, message, arguments, raised)).partition(" ")[2]


def raised_by(function):
    with pytest.raises(Exception) as caught:  # noqa: PT011
        function()
    return caught.value


HUSH = 'hush it\'s "hush" hush'


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda: {}["workflow"], "KeyError: 'workflow'"),
        (lambda: {}[HUSH], "KeyError: [withheld]"),
        (lambda: float(HUSH), "could not convert string to float: [withheld]"),
        (lambda: int(HUSH * 100), "invalid literal for int() with base 10: [withheld]"),
        (lambda: HUSH.slug, "'str' object has no attribute 'slug'"),
        (lambda: HUSH - len(HUSH), "unsupported operand type(s) for -: 'str' and 'int'"),
        (lambda: Path("/nonexistent/file").read_text(), "No such file or directory: '/nonexistent/file'"),
        (lambda: parse_url(f"https://example.com:x/{HUSH}"), "Failed to parse"),
    ],
)
def test_an_exception_keeps_its_wording_and_loses_its_values(fault, cause):
    error = raised_by(fault)
    for line in (as_text("kombu", "Failed: %r", error), as_text("apps.x", "Failed", error=error)):
        assert (cause in line, "hush" in line) == (True, False), line


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("said", "logged"),
    [
        ("Can't reach rediss://:hush/p@ss@host:6379/0", "Can't reach rediss://[withheld]@host:6379/0"),
        ("404 for https://hooks.slack.com/services/T0/B0/hush", "404 for https://hooks.slack.com/[withheld]"),
        ("Gave up with url: /hook/hush (refused)", "Gave up with url: /[withheld] (refused)"),
        ("No /welcome/first:1:hush/ or /invitations/hush/", "No /welcome/[withheld] or /invitations/[withheld]"),
        ("No /callback/?code=hush&state=hush", "No /callback/?[withheld]"),
        (f"Bad rc_{'0' * 48} and whsec_{'+' * 43}=", "Bad [withheld] and [withheld]"),
        ("host=db password=hush\nSent Bearer hush-hush", "host=db password=[withheld] Sent Bearer [withheld]"),
        ("Refused hush@word, hush%40word and hush-secret", "Refused [withheld], [withheld] and [withheld]"),
    ],
)
def test_a_secret_is_withheld_however_it_is_logged(monkeypatch, request, said, logged):
    monkeypatch.setenv("RUNCAP_EMAIL_URL", "smtp://me:hush%40word@mail.example.com")
    monkeypatch.setenv("RUNCAP_OIDC_CLIENT_SECRET", "hush-secret")
    redaction._configured_secrets.cache_clear()
    request.addfinalizer(redaction._configured_secrets.cache_clear)
    for name in ("kombu", "apps.x"):
        assert as_text(name, said) == as_text(name, "%s", said) == f"ERROR {name}: {logged}"
        assert as_text(name, "Failed", error=OSError(said)).endswith(f"OSError: {logged}")


@pytest.mark.sqlite
def test_a_librarys_message_keeps_its_wording_and_loses_its_values():
    assert as_text("kombu", "%s of '%s' after %d: %s", "Loss", HUSH, 3, {"card": 4242}) == (
        "ERROR kombu: Loss of [withheld] after 3: [withheld]"
    )


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("INSERT INTO notes VALUES (%s, 1), (%s, 2)", "(?i)unique constraint.*notes"),
        ("INSERT INTO notes VALUES (%s || %s, NULL)", "(?i)not.null constraint"),
        ("SELECT missing FROM notes WHERE text IN (%s, %s)", "column.*missing"),
        ("SELECT 1 %s %s %s", "syntax error|near"),
    ],
)
def test_a_database_error_keeps_its_cause_and_loses_the_row(db, statement, cause):
    with connection.cursor() as cursor:
        cursor.execute("CREATE TEMPORARY TABLE notes (text text UNIQUE, number integer NOT NULL)")
        error = raised_by(transaction.atomic(lambda: cursor.execute(statement, [HUSH] * statement.count("%s"))))
    for line in (as_text("apps.x", "Failed: %s", error), as_text("apps.x", "Failed", error=error)):
        assert (bool(re.search(cause, line)), "hush" in line) == (True, False), line


@pytest.mark.sqlite
@pytest.mark.parametrize(("choice", "outcome"), [("Text", "WARNING apps: Hello"), ("xml", "must be json or text")])
def test_the_format_can_be_chosen(installation, choice, outcome):
    installation.environment["RUNCAP_LOG_FORMAT"] = choice
    assert outcome in installation.python("import logging; logging.getLogger('apps').warning('Hello')").stderr
