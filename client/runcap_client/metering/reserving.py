"""Reserves a true and close bound for one request."""

import math

from runcap_metering import prompts
from runcap_metering.requests import TOOL_CALLS_ALLOWANCE, TOOL_INPUT_ALLOWANCE, Request
from runcap_metering.usage import Terms

from runcap_client.calls import Call
from runcap_client.current import MeteredRun
from runcap_client.metering.attempt import background
from runcap_client.metering.http import Provider
from runcap_client.metering.settings import KnownModel, Meter
from runcap_client.states import Json
from runcap_client.steps import Steps

# A bound with less slack is not worth a request, since the provider's count gets a margin of its own.
_SLACK_WORTH_COUNTING = 200
_TRY_AGAIN_LATER = (0, 408, 429, 500, 502, 503, 504, 529)


def reserve(run: MeteredRun, meter: Meter, request: Request, known: KnownModel, provider: Provider) -> Steps[Call]:
    model = known.reported_name or request.model
    terms = Terms(meter.provider).over(request.terms)
    reservation: Json = terms.over(request.possible_terms if known.terms is None else known.terms).as_json()

    def fetch_background_responses() -> Steps[None]:
        """Their reservations may be what this call waits for, and its caller may fetch none until it returns."""
        for attempt in list(background.values()):
            if attempt.is_due_for_polling(run, provider):
                yield from attempt.fetch()

    def reserved(**more: object) -> Steps[Call]:
        return run.reserve(model, reservation | more, meter.step, while_waiting=fetch_background_responses)

    if meter.estimate:
        return (yield from reserved(estimated_tokens=math.ceil(meter.estimate(request.body))))

    wanted = request.wanted_output(known.output_within_quota or known.most_output)
    reservation |= {
        "output_tokens": wanted,
        "min_output_tokens": request.least_output(wanted),
        "features": request.features,
    }

    def input_of(bound: prompts.Bound) -> Json:
        if request.runs_tools:
            return {"input_tokens": bound.tokens + TOOL_INPUT_ALLOWANCE, "tool_calls": TOOL_CALLS_ALLOWANCE}
        return {"input_tokens": bound.tokens, "tool_calls": int(not bound.is_sure)}

    bound = run.history.bound(request.model, request.prompt, request.server_prompt + known.unseen_input)
    if known.can_count_tokens and bound.slack > _SLACK_WORTH_COUNTING and request.may_be_counted:
        if bound.is_sure and (call := (yield from reserved(**input_of(bound), loose=True))).is_reserved:
            return call
        if (closer := (yield from _count_tokens(request, known, provider))) and (closer < bound or not bound.is_sure):
            bound = closer
    return (yield from reserved(**input_of(bound)))


def _count_tokens(request: Request, known: KnownModel, provider: Provider) -> Steps[prompts.Bound | None]:
    count_request = request.token_count_request(provider.request.url.path)
    if count_request is None:
        return None
    status, answer = yield from provider.fetch(*count_request)
    if type(tokens := answer.get("input_tokens")) is int and tokens > 0:
        return prompts.counted(tokens + request.uncounted_input + known.unseen_input)
    # A 400 is about this request, unless the API has no count of its own.
    known.can_count_tokens = status in _TRY_AGAIN_LATER or (status == 400 and request.api != "chat")
    return None
