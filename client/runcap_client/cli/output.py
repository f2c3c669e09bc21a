import os
import sys


def discard_output() -> None:
    """For when its reader has gone, so that the flush at exit does not fail too."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
