"""Logs that say what went wrong, and hold no secret and no value that a caller sent. See also config.redaction."""

import logging
import logging.config
import re
import sqlite3
import sys
import threading
import traceback
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

import psycopg
from django.core.exceptions import ImproperlyConfigured
from django.db import Error as DjangoDatabaseError
from django.http import HttpRequest
from pythonjsonlogger.json import JsonFormatter

from config.redaction import WITHHELD, without_secrets, without_values
from config.routes import method_of, route_of

_OUR_LOGGERS = ("apps.", "config.")
# What their text quotes is code or a setting.
_QUOTING_NO_VALUE = (AttributeError, ImportError, NameError, ImproperlyConfigured)
_TYPE_NAMES = {kind.__name__ for kind in (type(None), bool, int, float, str, bytes, list, tuple, set, dict)}
# Granian puts one in its message.
_WRITTEN_TRACEBACK = re.compile(r"(Traceback \(most recent call last\):\n(?:  .*\n)+)([\w.]+)(.*)")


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
        elif written := _WRITTEN_TRACEBACK.search(str(record.msg)):
            frames, kind, text = written.groups()
            safe.error = described = kind + without_values(text)
            safe.traceback = frames + described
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
        # Django's wording has the path, which may be a one-time link.
        message = f"{method_of(request)} {route_of(request)} answered {getattr(record, 'status_code', 'an error')}"
        if record.name == "django.security.csrf" and isinstance(record.args, tuple) and record.args:
            message += f": {without_values(str(record.args[0]))}"
        return message
    if not isinstance(record.msg, str):
        return str(_safe(record.msg))
    is_ours = record.name.startswith(_OUR_LOGGERS)
    template = record.msg.partition("Traceback (most recent call last)")[0]
    if not record.args:  # a library may have put its values in already
        return without_secrets(template) if is_ours else without_values(template)
    if not is_ours:
        template = re.sub(r"""(['"])%s\1""", "%r", template)  # what it quotes by hand is a value too
    arguments: Any
    if isinstance(record.args, Mapping) and "%(" in template:
        arguments = {name: _safe(value, is_ours) for name, value in record.args.items()}
    else:  # logging unpacks a lone dict
        values = record.args if isinstance(record.args, tuple) else [record.args]
        arguments = tuple(_safe(value, is_ours) for value in values)
    try:
        return without_secrets(template % arguments)
    except (TypeError, ValueError, KeyError):
        return without_secrets(template)


class _SafeArgument:
    """Stands for a value, whether the message has %s or %r for it."""

    def __init__(self, value: object, is_ours: bool) -> None:
        self._value, self._is_ours = value, is_ours

    def __str__(self) -> str:
        if isinstance(self._value, BaseException):
            return ", from ".join(_describe(each) for each in _chain(self._value) if not _only_wraps(each))
        return str(self._value) if self._is_ours else without_values(str(self._value))

    def __repr__(self) -> str:
        return str(self) if isinstance(self._value, BaseException) else without_values(repr(self._value))


def _safe(value: object, is_ours: bool = False) -> object:
    return value if value is None or isinstance(value, int | float) else _SafeArgument(value, is_ours)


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
    return f"{name}: {text}" if (text := _text_of(error)) else name


def _only_wraps(error: BaseException) -> bool:
    return isinstance(error, DjangoDatabaseError) and error.__cause__ is not None


def _text_of(error: Any) -> str:
    if _only_wraps(error):
        return _text_of(error.__cause__)
    if isinstance(error, psycopg.Error):
        return _postgresql_text(error)
    if isinstance(error, sqlite3.Error):
        return f"{getattr(error, 'sqlite_errorname', '')} {_up_to_a_quote(str(error))}".strip()
    if isinstance(error, _QUOTING_NO_VALUE) or (isinstance(error, OSError) and error.filename):
        return without_secrets(str(error))
    return without_values(str(error), _words_in_the_code(error))


def _postgresql_text(error: Any) -> str:
    if not (message := error.diag.message_primary):  # the server did not word it
        is_about_connecting = isinstance(error, psycopg.OperationalError)
        return without_secrets(str(error)) if is_about_connecting else without_values(str(error))
    # Errors of data, of syntax and of a function's own quote values. The others quote names in the schema.
    quotes_values = error.sqlstate.startswith(("22", "42601", "P0"))
    return f"{error.sqlstate} {_up_to_a_quote(message) if quotes_values else without_secrets(message)}"


def _up_to_a_quote(text: str) -> str:
    """Databases do not escape what they quote, so there is no telling where it ends."""
    return without_secrets(re.sub(r"""(?s)(?<!\w)['"«»„].*""", WITHHELD, text))


def _words_in_the_code(error: BaseException) -> set[str]:
    """Such as the key of a KeyError. What the source spells out is no secret."""
    codes = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
    words = {word for code in codes for word in (*code.co_consts, *code.co_names) if isinstance(word, str)}
    return words | _TYPE_NAMES


def _traceback(error: BaseException) -> str:
    lines = []
    for each in reversed(list(_chain(error))):
        lines.append("Traceback (most recent call last):")
        for frame, number in traceback.walk_tb(each.__traceback__):
            lines.append(f'  File "{frame.f_code.co_filename}", line {number}, in {frame.f_code.co_name}')
        lines.append(_describe(each))
    return "\n".join(lines)
