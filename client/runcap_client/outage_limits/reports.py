"""Reads the body of a usage report, as the server will."""

from contextlib import suppress

from runcap_metering import formats
from runcap_metering.fields import BadUsage
from runcap_metering.usage import Count, Part, Terms, Usage

from runcap_client.states import Json


def usage_in(body: Json) -> Usage:
    """Each part has its model. There are none if the body is no report, or one that the server will refuse."""
    parts: list[Part] = []
    terms = Terms(**{name: body[name] for name in Terms._fields if body.get(name)})
    with suppress(BadUsage, LookupError, TypeError, ValueError, AttributeError, OverflowError):
        if body.get("format"):
            parts, its_terms = formats.read(body["format"], body["usage"], body.get("model") or "")
            terms = its_terms.over(terms)
        elif body.get("tokens") is not None:
            parts = [Part(Count(int(body["tokens"])))]
        else:
            parts = [Part(Count.of(*(int(body.get(name) or 0) for name in Count._fields[1:])))]
    return Usage([part._replace(model=part.model or body.get("model")) for part in parts], terms)


def is_running_total(body: Json) -> bool:
    """Only the server knows how much of one is new."""
    is_an_agents_result = body.get("format") == "claude-agent-sdk" and "input_tokens" not in (body.get("usage") or ())
    return is_an_agents_result or body.get("session") is not None
