"""Which model a reported name means."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple


class KnownModel(NamedTuple):
    id: int
    slug: str
    name: str
    matches: list[str]
    built_in: bool


class Resolver:
    """A workspace's own model comes before a built-in, and an exact slug before the longest pattern."""

    def __init__(self, models: Iterable[KnownModel]) -> None:
        candidates = [
            ((model.built_in, is_pattern, -len(text), model.id), text.casefold(), model)
            for model in models
            for is_pattern, text in [(False, model.slug), *((True, pattern) for pattern in model.matches)]
        ]
        self._in_order = [(text, model) for _, text, model in sorted(candidates, key=lambda c: c[0])]
        self.resolve = lru_cache(maxsize=256)(self._resolve)

    def _resolve(self, name: str) -> KnownModel | None:
        name = name.strip().casefold()
        # A slug has no wildcard characters, so as a pattern it matches only itself.
        return next((model for text, model in self._in_order if fnmatchcase(name, text)), None)
