"""Defaults that keep data and connections safe."""

import runpy
import subprocess
from contextlib import contextmanager

import pytest
from celery import Celery
from django.core.exceptions import ImproperlyConfigured
from django.db import connection

from tests.certificates import FAULTS
from tests.harness import free_port
from tests.processes import eventually, is_listening
from tests.tools import require_programs

pytestmark = [pytest.mark.sqlite, pytest.mark.filterwarnings("ignore:.*found in sys.modules")]


@contextmanager
def redis_with_tls(certificate):
    require_programs("redis-server")
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", "0", "--tls-port", str(port), "--save", ""]
    command += ["--tls-cert-file", certificate, "--tls-key-file", certificate, "--tls-auth-clients", "no"]
    with subprocess.Popen(command, cwd=certificate.parent, stdout=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: is_listening(port))
            yield f"127.0.0.1:{port}"
        finally:
            server.kill()


def messages_after_sending(url, monkeypatch):
    monkeypatch.setenv("RUNCAP_BROKER_URL", url)
    app = Celery(set_as_current=False, fixups=[])
    app.config_from_object(runpy.run_module("config.settings.jobs"), namespace="CELERY")
    with app.connection_for_write() as broker:
        broker.ensure_connection(max_retries=0)
        queue = broker.SimpleQueue("test")
        queue.put("message")
        return queue.qsize()


def test_a_broker_with_a_trusted_certificate_is_used(authority, monkeypatch):
    with redis_with_tls(authority.server_file()) as address:
        assert messages_after_sending(f"rediss://{address}/0", monkeypatch) == 1
        monkeypatch.delenv("SSL_CERT_FILE")
        assert messages_after_sending(f"rediss://{address}/1?ssl_ca_certs={authority.file}", monkeypatch) == 1


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broker_with_a_faulty_certificate_is_refused(authority, monkeypatch, fault):
    with redis_with_tls(authority.server_file(fault)) as address:
        for url in (f"rediss://{address}/0", f"rediss://{address}?ssl_ca_certs={authority.file}", f"amqps://{address}"):
            with pytest.raises(Exception, match=FAULTS[fault]):
                messages_after_sending(url, monkeypatch)


def test_hsts_is_widened_only_on_request(monkeypatch):
    def widened():
        settings = runpy.run_module("config.settings.https")
        return settings["SECURE_HSTS_INCLUDE_SUBDOMAINS"], settings["SECURE_HSTS_PRELOAD"]

    assert widened() == (False, False)
    monkeypatch.setenv("RUNCAP_HSTS_PRELOAD", "true")
    with pytest.raises(ImproperlyConfigured, match="also needs RUNCAP_HSTS_INCLUDE_SUBDOMAINS"):
        widened()
    monkeypatch.setenv("RUNCAP_HSTS_INCLUDE_SUBDOMAINS", "true")
    assert widened() == (True, True)


def test_sqlite_syncs_each_commit_through_the_drives_cache(db):
    with connection.cursor() as cursor:
        assert [cursor.execute(f"PRAGMA {name}").fetchone() for name in ("synchronous", "fullfsync")] == [(2,), (1,)]
