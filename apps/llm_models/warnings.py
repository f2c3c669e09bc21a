"""What a change to a workspace's models does that its author may not expect."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from apps.llm_models import patterns
from apps.llm_models.models import LlmModel
from apps.llm_models.rules import KnownModel, Resolver
from apps.llm_models.selectors import known_models

# A service calls it with its warnings, if it has any. Raising undoes the change.
Warn = Callable[[list[str]], object]
_NAMES_SHOWN = 3


class ModelChanges:
    """Make one before any model is saved, and have it `read_outcome` inside the edit. Its `warnings` need no lock."""

    def __init__(self, workspace_id: int) -> None:
        self.workspace_id = workspace_id
        self.before = self.after = Resolver(known_models(workspace_id))

    def read_outcome(self) -> None:
        self._outcome = list(known_models(self.workspace_id))
        with_limits = LlmModel.objects.filter(workspace_id=self.workspace_id, limits__isnull=False)
        self.ids_with_limits = set(with_limits.values_list("pk", flat=True))

    def warnings(self) -> dict[str, list[str]]:
        """By the slug of the model that was saved."""
        self.after = Resolver(self._outcome)
        found = defaultdict(list)
        for check in checks:
            for model, warning in check(self):
                found[model.slug].append(warning)
        return found

    def new_patterns(self) -> Iterator[tuple[KnownModel, list[str]]]:
        """Of each model that has some."""
        for model in self.after.models.values():
            earlier = self.before.models.get(model.id)
            if added := [each for each in model.patterns if not earlier or each not in earlier.patterns]:
                yield model, added


def some_of(names: Sequence[str]) -> str:
    quoted = [f"“{name}”" for name in names[:_NAMES_SHOWN]]
    *first, last = [*quoted, f"{len(names) - _NAMES_SHOWN:,} more"] if len(names) > _NAMES_SHOWN else quoted
    return f"{', '.join(first)} and {last}" if first else last


def _names_taken_from_limits(changes: ModelChanges) -> Iterator[tuple[KnownModel, str]]:
    before, after = changes.before, changes.after
    limited = [before.models[pk] for pk in sorted(changes.ids_with_limits & before.models.keys())]
    for model, added in changes.new_patterns():
        for loser in (each for each in limited if each.id != model.id):
            slug, *others = loser.patterns  # the slug is the least likely to be a reported name
            taken = []
            for pattern in added:
                shared = (name for theirs in (*others, slug) for name in patterns.shared_names(pattern, theirs))
                moved = (name for name in shared if before.resolve(name) == loser and after.resolve(name) == model)
                if name := next(moved, None):
                    taken.append(name)
            if taken:
                names = some_of(list(dict.fromkeys(taken)))
                yield model, f"This takes {names} from {loser.name}, whose limits will no longer count that usage."


def _brackets_meant_as_a_choice(changes: ModelChanges) -> Iterator[tuple[KnownModel, str]]:
    for model, added in changes.new_patterns():
        for pattern in model.matches:
            if pattern.casefold() in added and patterns.looks_like_a_choice(pattern):
                advice = f"To match one of the characters in them, write “{patterns.GLOB}{pattern}”."
                yield model, f"The brackets in “{pattern}” are text. {advice}"


# Apps that come later add their own.
checks: list[Callable[[ModelChanges], Iterable[tuple[KnownModel, str]]]] = [
    _names_taken_from_limits,
    _brackets_meant_as_a_choice,
]
