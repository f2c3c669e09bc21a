"""For each operation, a workspace in which it can succeed, and a request that does."""

import copy
import itertools
import pkgutil
from importlib import import_module
from typing import Any, NamedTuple
from unittest.mock import patch
from urllib.parse import parse_qsl

from django.urls import resolve

from tests.api import Api
from tests.factories import WorkspaceFactory
from tests.system.isolation import seeds
from tests.system.isolation.seeds import events

AREAS = [import_module(f"{seeds.__name__}.{module.name}") for module in pkgutil.iter_modules(seeds.__path__)]
_numbers = itertools.count()


class Example(NamedTuple):
    method: str
    url: str
    body: Any

    @property
    def path(self):
        return self.url.partition("?")[0]

    @property
    def query(self):
        return dict(parse_qsl(self.url.partition("?")[2]))

    @property
    def path_parameters(self):
        return resolve(f"/api/v1{self.path}").kwargs

    @property
    def label(self):
        """What schemathesis calls the operation."""
        steps = resolve(f"/api/v1{self.path}").route.split("/")
        return f"{self.method} /" + "/".join(f"{{{s[1:-1].partition(':')[2]}}}" if "<" in s else s for s in steps)


def seeded(area, server, receiver_url):
    """A key to a new workspace, and the requests that succeed in it if they are sent in order."""
    mark = f"fuzz{next(_numbers)}"
    api = Api(Api.of(WorkspaceFactory(slug=mark)).key, server)
    api.workflow(f"{mark}/{mark}")
    with patch.object(events, "URL", receiver_url):
        requests = area.seed(api, mark)
    return api, [Example(*copy.deepcopy(request)) for route in requests.values() for request in route]
