"""Sends a request with the fields that metering needs, and again without any that its provider refuses."""

from typing import Any

from runcap_metering.refusals import Refusal
from runcap_metering.requests import Request, edited

from runcap_client.metering import http
from runcap_client.metering.settings import KnownModel
from runcap_client.steps import Steps

_MOST_ATTEMPTS = 4


def send(request: Request, output: int | None, known: KnownModel, provider: http.Provider) -> Steps[Any]:
    """`output` is the most that it may write, or None if nothing limits that."""
    if output is not None and request.stays_within(output, known.most_output):
        output = None
    for _ in range(_MOST_ATTEMPTS):
        for_usage = {} if known.refuses_stream_options else request.asking_for_usage()
        limit = {} if output is None else request.held_to(output, newer_field=known.needs_newer_limit)
        changes = for_usage | limit
        response = yield from provider.send(edited(provider.request.read(), request.body, changes) if changes else None)
        if not (changes and response.is_client_error):
            break
        yield http.read(response)
        refusal = Refusal(response.status_code, response.text)
        if for_usage and refusal.is_of_stream_options:
            known.refuses_stream_options = True
        elif output is None or not request.sets_no_limit:
            break
        elif "max_tokens" in limit and refusal.asks_for_the_newer_limit:
            known.needs_newer_limit = True
        elif lower := refusal.output_within_quota(output):
            output = known.output_within_quota = lower
        elif refusal.is_of_a_limit_above_the_models:  # so it cannot write as much as was reserved
            output, known.most_output = None, refusal.models_most_output
        else:
            break
    return response
