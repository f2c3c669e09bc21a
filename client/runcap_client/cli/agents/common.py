"""What the agents' readers share."""

import hashlib
import json
import logging

from runcap_client.states import Json

logger = logging.getLogger(__package__)

NO_TOKENS = {"input_tokens": 0, "output_tokens": 0}


def digest(*identity: object) -> str:
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:32]


def report_id(*identity: object) -> str:
    """The same however often the output is read, so that it counts once."""
    return f"response.{digest(*identity)}"


def missing_usage(cause: str, model: str | None, *identity: object) -> Json:
    """A report of nothing, which marks the run's figure as short."""
    logger.warning("%s, so the run's usage may be short.", cause)
    marked = {"id": report_id("missing", *identity), "incomplete": True}
    return {"format": "anthropic", "usage": NO_TOKENS, "model": model, **marked}


def is_missing_usage(report: Json) -> bool:
    return report["usage"] is NO_TOKENS and bool(report.get("incomplete"))
