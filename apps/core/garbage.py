"""Django and REST framework leave each request and its answer in reference cycles.

Python collects those after so many objects, whatever their size, so large bodies would pile up by the hundred.
"""

import gc

_MOST_UNCOLLECTED = 16 * 2**20
_NEGLIGIBLE = 64 * 2**10  # the usual collections keep up with these
_uncollected = 0


def note_garbage(size: int) -> None:
    global _uncollected
    if size > _NEGLIGIBLE:
        _uncollected += size
        if _uncollected > _MOST_UNCOLLECTED:
            _uncollected = 0
            gc.collect()
