import logging
from typing import NamedTuple

from django.db import connection

from benchmarks.harness import Installation
from benchmarks.pages.size import Size


class Visit(NamedTuple):
    path: str
    milliseconds: float
    queries: int


def measure(size: Size, postgresql_url: str, only: str) -> dict[str, Visit]:
    with Installation(postgresql_url) as installation:
        installation.load_django()
        from benchmarks.pages.seed import seed
        from benchmarks.pages.visits import visit_everything

        logging.disable(logging.WARNING)  # the pages that a lead is refused
        visits = visit_everything(seed(size), size, only)
        connection.close()
        return visits
