"""The ids that the client gives to runs, calls, reports and decisions."""

import os
import time
from urllib.parse import quote, unquote


def new_id() -> str:
    """It begins with the time, so that new rows are adjacent in the server's indexes."""
    return f"{time.time_ns() // 1_000_000:012x}{os.urandom(10).hex()}"


def quote_id(id: str) -> str:
    """For a URL's path. HTTP libraries resolve "." and "..", so the server accepts these two with a "~" in front."""
    return f"~{id}" if id in (".", "..") else quote(id, safe=":")


def unquote_id(quoted: str) -> str:
    return quoted[1:] if quoted in ("~.", "~..") else unquote(quoted)
