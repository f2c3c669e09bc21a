"""Logs that hold nothing a caller sent and no secret.

Nobody can list what a payload may hold, so this lists what is safe instead: the wording of a message, numbers, routes,
and an exception's type, code and stack. An exception's own text is left out, because it so often quotes a value.
"""

import logging
import logging.config
import os
import re
import sqlite3
import sys
import threading
import traceback
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.http import HttpRequest
from pythonjsonlogger.json import JsonFormatter

from config.routes import method_of, route_of

_WITHHELD = "[withheld]"
_OUR_LOGGERS = ("apps.", "config.")
_TASK_FIELDS = ("name", "id")  # of Celery's; the others are a task's arguments and its exception's text
# Their text names code or settings.
_QUOTABLE = (ImportError, NameError, ImproperlyConfigured)
# For a library that has put a value into its message before it logs it.
_SECRETS = re.compile(
    r"\b(?:rc|whsec)_[\w+/=]{20,}|(?<=://)[^/\s]+(?=@)|(?:(?<=/invitations/)|(?<=/welcome/)|(?<=/reset/key/))[\w:.-]+"
)
# Granian puts one in its message. This stops at the exception's type, before its text.
_WRITTEN_TRACEBACK = re.compile(r"Traceback \(most recent call last\):\n(?:  .*\n)+(?P<type>[\w.]+)")


def configure(config: dict[str, Any]) -> None:
    """Also takes over from Python where it would print an exception itself."""
    logging.config.dictConfig(config)
    logging.captureWarnings(True)
    if threading.excepthook is threading.__excepthook__:
        threading.excepthook = _log_uncaught
    if sys.unraisablehook is sys.__unraisablehook__:
        sys.unraisablehook = _log_uncaught


def _log_uncaught(event: Any) -> None:
    if not isinstance(event.exc_value, SystemExit):
        logging.getLogger(__name__).error("An exception was not caught", exc_info=event.exc_value)


class Handler(logging.StreamHandler[Any]):
    """Gives its formatter a record that is made only of the safe parts of the one logged."""

    def format(self, record: logging.LogRecord) -> str:
        safe = logging.LogRecord(record.name, record.levelno, "", 0, _message(record), None, None)
        safe.time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        if isinstance(request := getattr(record, "request", None), HttpRequest):
            safe.method, safe.route = method_of(request), route_of(request)
            safe.status = getattr(record, "status_code", None)
        if record.exc_info and (error := record.exc_info[1]):
            safe.error, safe.traceback = _describe(error), _traceback(error)
        elif record.name.startswith("_granian") and (written := _WRITTEN_TRACEBACK.search(str(record.msg))):
            safe.error, safe.traceback = written["type"], written[0]
        return super().format(safe)

    def handleError(self, record: logging.LogRecord) -> None:
        """Python's own would print the record's arguments. The usual cause is a full disk, so nothing is tried."""


class JsonLines(JsonFormatter):
    def __init__(self) -> None:
        names = {"levelname": "level", "name": "logger"}
        super().__init__(["time", "levelname", "name", "process", "message"], rename_fields=names)


class Text(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(time)s %(levelname)s %(name)s: %(message)s")

    def format(self, record: logging.LogRecord) -> str:
        return "\n".join(filter(None, [super().format(record), getattr(record, "traceback", "")]))


def _message(record: logging.LogRecord) -> str:
    if isinstance(request := getattr(record, "request", None), HttpRequest):
        # Django's wording has the path, which may be a one-time link. The logger's name says what kind of fault it is.
        return f"{method_of(request)} {route_of(request)} answered {getattr(record, 'status_code', 'an error')}"
    if not isinstance(record.msg, str):
        return str(_safe(record.msg))
    is_ours = record.name.startswith(_OUR_LOGGERS)
    arguments: Any
    if record.name == "py.warnings":
        # Keeps the place and the category, as in "file.py:7: RuntimeWarning".
        return ": ".join(record.getMessage().split(": ")[:2])
    if isinstance(record.args, Mapping):
        arguments = {name: _safe(value, keep_text=name in _TASK_FIELDS) for name, value in record.args.items()}
    else:
        arguments = tuple(_safe(value, keep_text=is_ours) for value in record.args or ())
    try:
        message = record.msg % arguments if arguments else record.msg
    except (TypeError, ValueError, KeyError):  # a number was expected where something was withheld
        message = record.msg
    # Granian and Celery append a traceback of their own making.
    return _SECRETS.sub(_WITHHELD, message if is_ours else message.strip().partition("\n")[0])


def _safe(value: object, *, keep_text: bool = False) -> object:
    if isinstance(value, BaseException):
        return ", from ".join(map(_describe, _chain(value)))
    if value is None or isinstance(value, int | float):
        return value
    return value if keep_text and isinstance(value, str | os.PathLike) else _WITHHELD


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """The exception, then whatever led to it."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def _describe(error: BaseException) -> str:
    kind = type(error)
    name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
    facts = " ".join(str(fact) for fact in _facts(error) if fact)
    return f"{name}: {_SECRETS.sub(_WITHHELD, facts)}" if facts else name


def _facts(error: Any) -> list[object]:
    if isinstance(error, _QUOTABLE):
        return [error]
    if isinstance(error, sqlite3.Error):
        return [getattr(error, "sqlite_errorname", "")]
    if type(error).__module__.startswith("psycopg"):
        if getattr(error, "pgconn", None):  # it failed to connect, so its text quotes no statement
            return [error]
        if getattr(error, "sqlstate", None):
            return [error.sqlstate, error.diag.table_name, error.diag.column_name, error.diag.constraint_name]
    if isinstance(error, OSError):
        # Codes from the system, HTTP, SMTP and TLS.
        wording = os.strerror(error.errno) if type(error).__module__ == "builtins" and error.errno else ""
        status = getattr(getattr(error, "response", None), "status_code", "")
        return [wording, status, getattr(error, "smtp_code", ""), getattr(error, "verify_message", "")]
    return []


def _traceback(error: BaseException) -> str:
    lines = []
    for each in reversed(list(_chain(error))):
        lines.append("Traceback (most recent call last):")
        for frame, number in traceback.walk_tb(each.__traceback__):
            lines.append(f'  File "{frame.f_code.co_filename}", line {number}, in {frame.f_code.co_name}')
        lines.append(_describe(each))
    return "\n".join(lines)
