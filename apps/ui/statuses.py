"""How each status looks, so that a word has one colour and one shape on every page."""

_WORDS = {
    ("good", "ok"): (
        *("Active", "Allow", "Approved", "Completed", "Delivered", "Done", "Enforcing", "Granted", "In force", "On"),
        *("Settled", "Under limit"),
    ),
    ("info", "play"): ("Executing", "Running"),
    ("info", "clock"): ("Forecast", "Pending", "Upcoming"),
    ("info", "key"): ("Authorized",),
    ("info", "info"): ("Monitoring",),
    ("warn", "clock"): ("Awaiting approval", "On Hold", "Requested"),
    ("warn", "warning"): ("Near limit", "No price", "Require approval", "Retrying", "Uncertain"),
    ("bad", "blocked"): ("At limit", "Block", "Blocked", "Refusing calls"),
    ("bad", "failed"): ("Declined", "Failed", "Rejected"),
    ("bad", "stop"): ("Stopping",),
    ("bad", "warning"): ("Unauthorized",),
    ("neutral", "blocked"): ("Skipped",),
    ("neutral", "clock"): ("Expired", "Lapsed"),
    ("neutral", "info"): ("Usage unavailable",),
}
_LOOKS = {word: look for look, words in _WORDS.items() for word in words}


def look_of(label: str) -> tuple[str, str]:
    """Its tone and its icon. What is over or off, such as Cancelled or Revoked, is grey."""
    return _LOOKS.get(label, ("neutral", "off"))
