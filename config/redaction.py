"""Takes secrets and callers' values out of text that is about to be logged, and leaves the wording."""

import re
from collections.abc import Collection
from functools import cache
from urllib.parse import unquote

from config import environment

WITHHELD = "[withheld]"

_LONGEST_TEXT = 2000
_SECRET_VARIABLES = ("SECRET_KEY", "METRICS_TOKEN", "OIDC_CLIENT_SECRET")
_URL_VARIABLES = ("DATABASE_URL", "BROKER_URL", "EMAIL_URL")
# Taking a shorter one out of ordinary words would only show what it is.
_SHORTEST_SECRET = 8

# Each keeps its first group.
_SECRETS = [
    re.compile(pattern)
    for pattern in (
        r"()(?<![A-Za-z])(?:rc|whsec)_[\w+/=]{20,}",  # API keys and webhook secrets
        r"(://)[^\s]+(?=@)",  # a URL's user and password
        r"(https?://[^/?\s]+[/?]|url: /)[^\s'\"]+",  # the rest of a webhook's URL is often a password in itself
        r"(/invitations/|/welcome/|/reset/key/|/services/T(?=[A-Z0-9]))[\w:./%-]+",  # one-time links, and Slack's path
        r"(\?)[\w.-]+=[^\s'\"]+",
        r"(\b(?:Bearer|Basic) )\S{8,}",
        r"(?i)((?:password|secret|token|sessionid)\d?=)[^\s&;]+",
    )
]
# Python and its libraries give a value in quotes or braces. One that was cut short runs to the end.
_VALUE = re.compile(r"""(?<!\w)b?(['"])((?:(?!\1)[^\\]|\\.)*+)(?:\1|\\?\Z)|\{.*""", re.DOTALL)
# PostgreSQL quotes rows and statements under these headings.
_DATABASE_DETAIL = re.compile(r"\n(?:DETAIL|CONTEXT|QUERY|LINE \d+):.*", re.DOTALL)


def without_secrets(text: str) -> str:
    """On one line, and of bounded length."""
    for secret in _configured_secrets():
        text = text.replace(secret, WITHHELD)
    if len(text) > _LONGEST_TEXT:
        text = text[:_LONGEST_TEXT].rpartition(" ")[0] + " …"  # half a secret would not be recognized
    for pattern in _SECRETS:
        text = pattern.sub(rf"\1{WITHHELD}", text)
    return " ".join(text.split())


def without_values(text: str, known_words: Collection[str] = ()) -> str:
    """Also takes out whatever the text quotes, since nobody can list what a payload may hold."""
    text = _DATABASE_DETAIL.sub("", text[: 10 * _LONGEST_TEXT])
    return without_secrets(_VALUE.sub(lambda value: value[0] if value[2] in known_words else WITHHELD, text))


@cache
def _configured_secrets() -> list[str]:
    secrets = {environment.variable(name) for name in _SECRET_VARIABLES}
    for name in _URL_VARIABLES:
        for password in re.findall(r"://[^:/]*:(.+)@", environment.variable(name)):
            secrets |= {password, unquote(password)}
    return sorted((secret for secret in secrets if len(secret) >= _SHORTEST_SECRET), key=len, reverse=True)
