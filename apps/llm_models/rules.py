"""Which model a reported name means."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from runcap_metering.usage import without_context_suffix

from apps.llm_models import patterns


class KnownModel(NamedTuple):
    id: int
    slug: str
    name: str
    matches: list[str]
    built_in: bool

    @property
    def patterns(self) -> list[str]:
        """Its slug and then its `matches` or, with none, its name. All are in lower case."""
        return [self.slug, *map(str.casefold, self.matches or [patterns.for_name(self.name)])]


class Resolver:
    """A workspace's own model comes before a built-in, and an exact slug before the longest pattern.

    A name with a context suffix goes where it would go without, unless a pattern matches it only with the suffix.
    A pattern also takes the dated names under which providers answer for it.
    """

    def __init__(self, models: Iterable[KnownModel]) -> None:
        self.models = {model.id: model for model in models}
        candidates = [
            ((model.built_in, index > 0, -patterns.length(pattern), not model.matches, model.id), pattern, model)
            for model in self.models.values()
            for index, pattern in enumerate(model.patterns)
        ]
        self._in_order = [(pattern, model) for _, pattern, model in sorted(candidates, key=lambda c: c[0])]
        self.resolve = lru_cache(maxsize=256)(self._resolve)

    def _resolve(self, name: str) -> KnownModel | None:
        name = name.strip().casefold()
        plain = without_context_suffix(name)
        if plain != name:
            for pattern, model in self._in_order:
                if patterns.matches(pattern, name) and not patterns.matches(pattern, plain):
                    return model
        names = {plain, patterns.without_date(plain)}
        found = (model for pattern, model in self._in_order if any(patterns.matches(pattern, each) for each in names))
        return next(found, None)
