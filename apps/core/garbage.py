"""Django and REST framework leave each request and its answer in reference cycles.

Python collects those after so many objects, whatever their size, so large bodies would pile up by the hundred.
"""

import ctypes
import gc

_MOST_UNCOLLECTED = 16 * 2**20
_NEGLIGIBLE = 64 * 2**10  # the usual collections keep up with these
_uncollected = 0
_unreleased = 0


def note_garbage(size: int) -> None:
    global _uncollected, _unreleased
    if size > _NEGLIGIBLE:
        _uncollected += size
        _unreleased += size
        if _uncollected > _MOST_UNCOLLECTED:
            _uncollected = 0
            gc.collect()


def release_memory() -> None:
    """Gives back to the system what a burst of large bodies left. glibc would keep it for good."""
    global _uncollected, _unreleased
    if _unreleased > _MOST_UNCOLLECTED // 4:
        _uncollected = _unreleased = 0
        gc.collect()
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)
