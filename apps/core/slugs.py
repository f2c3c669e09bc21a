from collections.abc import Iterable
from itertools import count

from apps.core.validation import SLUG_LENGTH


def numbered_if_taken(slug: str, taken: Iterable[str]) -> str:
    """For a slug that was made from a name. Different names can give the same one, as all non-Latin names do."""
    taken, free, numbers = set(taken), slug, count(2)
    while free in taken:
        suffix = f"-{next(numbers)}"
        free = slug[: SLUG_LENGTH - len(suffix)] + suffix
    return free
