"""No caller's slow bodies, large bodies or heavy reads keep the server from answering another."""

import asyncio
import socket
import threading
from concurrent.futures import as_completed
from contextlib import ExitStack

import httpx
import pytest

from apps.core.threads import on_event_loop
from apps.engine import batch
from apps.installation.asgi.handler import Handler
from apps.projects import api as projects
from apps.workspaces.models import ApiKey
from apps.workspaces.services.keys import revoke_key
from tests.api import Api
from tests.asgi import running_front
from tests.factories import WorkspaceFactory, operator
from tests.processes import eventually

START = {"workflow": "core/review"}
MIB = 2**20
in_process = pytest.mark.django_db(transaction=True)
pytestmark = pytest.mark.sqlite


@pytest.fixture
def neighbour(workspace):
    neighbour = Api.of(WorkspaceFactory())
    neighbour.workflow()
    return neighbour


def test_bodies_that_stall_hold_up_nobody(cluster, apis):
    server, api = cluster.servers[1], apis[1]
    executions = api.limit(1000, "executions", "core")
    with ExitStack() as sockets:
        for number in range(500):
            path = "/api/v1/runs" if number % 2 else "/accounts/login/"
            caller = sockets.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {api.key}\r\n"
            caller.sendall(f'{head}Content-Length: 100\r\n\r\n{{"workflow": "core/review"}}'.encode())
        assert api.start()["directive"] == "go"
        assert httpx.get(f"{server.url}/accounts/login/", trust_env=False).status_code == 200
    # What had arrived of each body was valid JSON, but a body that was cut off is not acted on.
    assert (api.start()["directive"], api.used(executions)) == ("go", 2)


@in_process
@pytest.mark.parametrize("sent", [1, 20_000])
def test_a_body_that_stalls_is_answered_408_and_logged(api, settings, caplog, sent):
    async def stalling():
        yield b" " * sent
        await asyncio.Event().wait()

    settings.BODY_TIMEOUT_SECONDS = 0.05
    settings.CONCURRENCY_LIMITS = settings.CONCURRENCY_LIMITS | {"large bodies": (MIB, MIB, 1)}
    with running_front() as front:
        headers = {"Content-Length": str(MIB)}
        answer = front.send(api.key, "POST", "/runs", content=stalling(), headers=headers).result()
        assert (answer.status_code, answer.json()["errors"][0]["code"]) == (408, "request_timeout")
        assert f"stalled after {sent} bytes" in caplog.text
        settings.BODY_TIMEOUT_SECONDS = 60
        assert front.status(api.key, "POST", "/runs", json=START | {"payload": "x" * 900_000}) == 201


@in_process
def test_a_workspace_has_a_share_of_the_bytes_in_flight(api, neighbour, settings):
    settings.CONCURRENCY_LIMITS = settings.CONCURRENCY_LIMITS | {"large bodies": (3 * MIB, 2 * MIB, 0.05)}
    body, arrived, go_on = b'{"workflow": "core/review"}'.ljust(MIB), [], asyncio.Event()

    async def slowly():
        yield body[:-1]
        arrived.append(True)
        await go_on.wait()
        yield body[-1:]

    with running_front() as front:
        assert [front.status(each.key, "GET", "/workspace") for each in (api, neighbour)] == [200, 200]
        headers = {"Content-Length": str(MIB)}
        slow = [front.send(api.key, "POST", "/runs", content=slowly(), headers=headers) for _ in range(2)]
        eventually(lambda: len(arrived) == 2)
        refused = front.send(api.key, "POST", "/runs", content=body).result()
        assert (refused.json()["errors"][0]["code"], refused.headers["Retry-After"]) == ("busy", "1")
        assert front.status(api.key, "POST", "/runs", json=START) == 201
        assert front.status(neighbour.key, "POST", "/runs", content=body) == 201
        front.loop.call_soon_threadsafe(go_on.set)
        assert [each.result().status_code for each in slow] == [201, 201]
        assert front.status(api.key, "POST", "/runs", content=body) == 201
    assert len(api.results("/runs")) == 4


@in_process
def test_a_workspaces_slow_reads_take_few_threads_whatever_its_keys(api, workspace, neighbour, settings, monkeypatch):
    settings.CONCURRENCY_LIMITS = settings.CONCURRENCY_LIMITS | {"API requests": (24, 4, 0.3)}
    keys, inside, go_on = [api.key, Api.of(workspace, name="second").key], [], threading.Event()

    def slow_list(view, request, real=projects.ProjectViewSet.list):
        inside.append(True)
        go_on.wait(60)
        return real(view, request)

    with running_front() as front:
        assert {front.status(key, "GET", "/workspace") for key in (*keys, neighbour.key)} == {200}
        monkeypatch.setattr(projects.ProjectViewSet, "list", slow_list)
        reads = [front.send(key, "GET", "/projects") for key in keys * 15]
        finished = as_completed(reads)
        assert {next(finished).result().status_code for _ in range(26)} == {503}
        assert front.status(api.key, "POST", "/runs", json=START) == 201
        assert front.status(api.key, "POST", "/runs", json=START | {"payload": "x" * 20_000}) == 201
        assert front.status(neighbour.key, "GET", "/workspace") == 200
        assert [front.status("", "GET", path) for path in ("/readyz", "/accounts/login/")] == [200, 200]
        go_on.set()
        assert [each.result().status_code for each in finished] == [200] * 4
    assert len(inside) == 4


@in_process
def test_a_revoked_key_gets_401_for_a_bad_body_too(api, workspace):
    with running_front() as front:
        assert front.status(api.key, "POST", "/runs", json={"typo": 1}) == 400
        revoke_key(operator(workspace), ApiKey.objects.get())
        assert front.status(api.key, "POST", "/runs", json={"typo": 1}) == 401


@in_process
def test_a_batch_is_neither_read_nor_answered_on_the_event_loop(api, monkeypatch):
    """Two kilobytes hold a thousand faulty commands, and every workspace would wait while each is put into words."""
    on_loop = []
    for name in ("_parse", "error_body"):
        real = getattr(batch, name)
        monkeypatch.setattr(batch, name, lambda value, real=real: on_loop.append(on_event_loop()) or real(value))
    with running_front() as front:
        assert front.status(api.key, "GET", "/workspace") == 200
        assert front.status(api.key, "POST", "/batch", json={"commands": [1]}) == 200
    assert on_loop == [False, False]


@in_process
def test_answers_that_are_not_read_use_up_only_their_workspaces_share_and_are_dropped(api, neighbour, settings, caplog):
    settings.CONCURRENCY_LIMITS = settings.CONCURRENCY_LIMITS | {"large answers": (3 * MIB, MIB, 0.01)}
    for each in (api, neighbour):
        each.start(id="large", payload="x" * 900_000)
    handler, stalled = Handler(), asyncio.Event()

    async def get(key, *, reads=True):
        messages = []

        async def send(message):
            messages.append(message)
            if "body" in message and not reads:
                stalled.set()
                await asyncio.Event().wait()

        headers = [(b"authorization", f"Bearer {key}".encode())]
        await handler({"method": "GET", "path": "/api/v1/runs/large", "headers": headers}, None, send)
        return messages[0]["status"], sum(len(message["body"]) for message in messages[1:]) > 900_000

    async def main():
        unread = asyncio.create_task(get(api.key, reads=False))
        await stalled.wait()
        assert [await get(api.key), await get(neighbour.key)] == [(503, False), (200, True)]
        unread.cancel()
        settings.BODY_TIMEOUT_SECONDS = 0.01
        assert [await get(api.key, reads=False), await get(api.key)] == [(200, False), (200, True)]

    asyncio.run(main())
    assert "was not read in time" in caplog.text
