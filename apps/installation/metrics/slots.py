"""Which files a web process keeps its counts in.

prometheus_client would name them by process id, and so add more at each restart. A process takes the lowest free
slot instead, and carries on from the counts of the one that held it before.
"""

import fcntl
import itertools
import os
import shutil
from pathlib import Path

# Room for every route. It is written out now, because a mapped page that a full disk refuses kills the process.
_FILE_BYTES = 1024 * 1024


def claim_slot(folder: Path) -> int:
    """The slot is this process's until it ends."""
    folder.parent.mkdir(mode=0o700, exist_ok=True)
    with (folder.parent / "claiming").open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        for other in folder.parent.glob("*/"):
            if other != folder and all(map(_is_free, other.glob("*.slot"))):
                shutil.rmtree(other)  # its server has ended
        folder.mkdir(exist_ok=True)
        slot = next(number for number in itertools.count() if _is_free(folder / f"{number}.slot"))
        fcntl.flock(os.open(folder / f"{slot}.slot", os.O_RDWR), fcntl.LOCK_EX)
        for kind in ("counter", "histogram"):
            if not (path := folder / f"{kind}_{slot}.db").exists():
                draft = path.with_suffix(".draft")
                draft.write_bytes(bytes(_FILE_BYTES))
                draft.rename(path)
        return slot


def _is_free(slot: Path) -> bool:
    with slot.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True
