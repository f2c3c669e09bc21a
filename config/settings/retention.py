"""How long payloads, finished runs' details and events are kept. Without a period, for ever."""

from django.core.exceptions import ImproperlyConfigured

from config import environment

_LONGEST_DAYS = 36_500

_days = environment.variable("RETENTION_DAYS")
# 0 is refused because some would read it as "keep everything", and others as "keep nothing".
if _days and not (_days.isdecimal() and len(_days) < 10 and 1 <= int(_days) <= _LONGEST_DAYS):
    raise ImproperlyConfigured(
        f"RUNCAP_RETENTION_DAYS must be a whole number of days from 1 to {_LONGEST_DAYS}, not {_days!r}. "
        "Leave it unset to keep everything."
    )
RETENTION_DAYS = int(_days) if _days else None
