"""Real installations for tests, on whichever database and broker this run of the tests is for."""

import atexit
import itertools
import os
import socket
import time
from contextlib import ExitStack
from functools import cache
from urllib.parse import urlsplit

import redis

from tests.environment import POSTGRESQL_URL, REDIS_URL
from tests.harness import Installation

# Installations must not take each other's jobs, so each has a Redis database: 8 for each test process.
_first = 8 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_redis_databases = itertools.cycle(range(_first + 1, _first + 8))

_templates = ExitStack()
atexit.register(_templates.close)


@cache
def migrated_template(postgresql_url):
    """An installation to copy, since migrating takes seconds."""
    template = _templates.enter_context(Installation(postgresql_url))
    template.output("migrate")
    return template


def new_installation(*, migrated=True, long_lived=False, broker_url=None, **options):
    if broker_url is None and REDIS_URL:
        broker_url = urlsplit(REDIS_URL)._replace(path=f"/{_first if long_lived else next(_redis_databases)}").geturl()
        with redis.from_url(broker_url) as broker:
            broker.delete("runcap")
    template = migrated_template(POSTGRESQL_URL) if migrated else None
    return Installation(POSTGRESQL_URL, broker_url or "", template=template, **options)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def eventually(check, seconds=30):
    """Returns the first true result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)
    return result
