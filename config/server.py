"""Runs the web server, the Celery worker and its schedule as one program.

Each is forked from this process once the code is loaded, so they start at once and share its memory.
"""

import asyncio
import gc
import logging
import multiprocessing
import os
import resource
import signal
import socket
import sys
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.process import BaseProcess
from types import FrameType
from typing import Any, NamedTuple

from celery.exceptions import SecurityWarning
from django.conf import settings
from django.db import connection
from django.urls import get_resolver
from granian.constants import HTTPModes, Interfaces, Loops
from granian.log import LogLevels
from granian.server import Server

from apps.core.garbage import release_memory
from apps.core.waiting import end_all_waits
from config import scheduler
from config.celery import app as celery

logger = logging.getLogger(__name__)

_SECONDS_TO_END = 3
_RELEASE_MEMORY_SECONDS = 5
_MOST_CONNECTIONS = 2 * settings.MOST_LONG_POLLS


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        host, _, port = text.rpartition(":")
        if not 0 < int(port) < 2**16:
            raise ValueError(text)
        host = host.strip("[]")
        return cls("127.0.0.1" if host in ("", "localhost") else host, int(port))

    @property
    def host_in_url(self) -> str:
        return f"[{self.host}]" if ":" in self.host else self.host

    def __str__(self) -> str:
        return f"{self.host_in_url}:{self.port}"

    def reachable(self) -> "Address":
        """Where this machine finds the server, if it listens on every interface."""
        return self._replace(host={"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host))

    def check_free(self) -> None:
        """Granian would silently share the port with another server that allows it."""
        socket.create_server(self, family=socket.AF_INET6 if ":" in self.host else socket.AF_INET).close()

    def answers(self) -> bool:
        with suppress(OSError), socket.create_connection(self.reachable(), timeout=1) as probe:
            probe.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
            return probe.recv(12).endswith(b"200")
        return False


def serve(address: Address, workers: int, *, jobs: bool, on_ready: Callable[[], None]) -> None:
    parts: dict[str, Callable[[], None]] = {
        "web server": partial(_run_web, address, workers),
        **(_job_parts() if jobs else {}),
    }
    _supervise(parts, address.answers, on_ready)


def work(on_ready: Callable[[], None]) -> None:
    _supervise(_job_parts(), lambda: True, on_ready)


def _job_parts() -> dict[str, Callable[[], None]]:
    return {"worker": _run_worker, "schedule": scheduler.run}


def _supervise(
    parts: dict[str, Callable[[], None]], is_ready: Callable[[], bool], on_ready: Callable[[], None]
) -> None:
    _prepare_to_fork()

    ending = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: ending.set())
    children = {name: _fork(part) for name, part in parts.items()}
    try:
        while not is_ready() and not ending.wait(0.02):
            if ended := [name for name, child in children.items() if not child.is_alive()]:
                raise SystemExit(f"The {ended[0]} did not start.")
        on_ready()
        while not ending.wait(0.5):
            for name, child in children.items():
                if not child.is_alive() and not ending.is_set():
                    logger.error("The %s ended with status %s. Starting it again.", name, child.exitcode)
                    children[name] = _fork(parts[name])
    finally:
        _end(list(children.values()))


def _prepare_to_fork() -> None:
    import config.asgi  # noqa: F401

    multiprocessing.set_start_method("fork", force=True)
    _ = get_resolver().url_patterns
    os.environ["CELERY_SKIP_CHECKS"] = "1"
    celery.loader.import_default_modules()
    connection.close()
    connection.close_pool()  # type: ignore[attr-defined]
    _allow_many_connections()
    gc.collect()
    gc.freeze()  # or each child's collector would touch, and so copy, every page


def _allow_many_connections() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * _MOST_CONNECTIONS
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(wanted, hard) if hard > 0 else wanted), hard))
    # Long polls must leave descriptors for other requests, and for the database.
    allowed, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    settings.MOST_LONG_POLLS = min(settings.MOST_LONG_POLLS, allowed * 3 // 4)


def _fork(part: Callable[[], None]) -> BaseProcess:
    parent = os.getpid()

    def run() -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        _end_with(parent)
        try:
            part()
        except Exception:  # multiprocessing would print it past the log's format and filter
            logger.exception("A process failed")
            sys.exit(1)

    child = multiprocessing.Process(target=run)
    child.start()
    return child


def _end_with(parent: int) -> None:
    """After a kill -9 of the parent, an orphan would keep the port and go on running old code."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def _end(children: list[BaseProcess]) -> None:
    for child in children:
        child.terminate()
    deadline = time.monotonic() + _SECONDS_TO_END + 1
    for child in children:
        child.join(max(deadline - time.monotonic(), 0))
        child.kill()
        child.join()


def _run_web(address: Address, workers: int) -> None:
    main_process = os.getpid()

    def load_application(_: str) -> Any:
        from config.asgi import application

        _end_with(main_process)
        # A request gives up the interpreter at each query, and waits this long to get it back from each busy thread.
        sys.setswitchinterval(0.001)
        threading.Thread(target=_keep_releasing_memory, daemon=True).start()
        asyncio.get_event_loop().call_soon(_end_waits_on_sigterm)  # once Granian has set its own handler
        return application

    Server(
        "config.asgi:application",
        address=address.host,
        port=address.port,
        interface=Interfaces.ASGINL,
        loop=Loops.uvloop,
        http=HTTPModes.http1,
        websockets=False,
        workers=workers,
        backpressure=_MOST_CONNECTIONS,
        backlog=_MOST_CONNECTIONS,
        respawn_failed_workers=True,
        respawn_interval=0.5,
        workers_kill_timeout=_SECONDS_TO_END,
        log_level=LogLevels.error,
        log_dictconfig={"handlers": {}, "loggers": {"_granian": {"propagate": True}}},
    ).serve(target_loader=load_application)


def _keep_releasing_memory() -> None:
    while True:
        time.sleep(_RELEASE_MEMORY_SECONDS)
        release_memory()


def _end_waits_on_sigterm() -> None:
    """Granian waits for open requests and tells the application nothing, so long polls would be cut off."""
    loop, granians_handler = asyncio.get_running_loop(), signal.getsignal(signal.SIGTERM)

    def handle(number: int, frame: FrameType | None) -> None:
        loop.call_soon_threadsafe(end_all_waits)
        if callable(granians_handler):
            granians_handler(number, frame)

    signal.signal(signal.SIGTERM, handle)


def _run_worker() -> None:
    # Celery's warning about root is meant for pickled messages, which this worker does not accept.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    worker = celery.Worker(
        pool_cls="threads",
        # Threads start as they are needed. The one beyond the tasks' maximum drops the messages that exceed it.
        concurrency=sum(task.max_running for task in celery.tasks.values()) + 1,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
        redirect_stdouts=False,
    )
    # Celery's signal handlers would print past the log, and wait for its tasks. Each task is safe to cut off.
    worker.install_platform_tweaks = lambda _: None
    worker.start()
