"""What a runner needs to hold its limits by itself, should Runcap go out of reach."""

from collections.abc import Iterable

from runcap_metering.usage import Terms

from apps.limits.matrix import Kind, Mode, Period
from apps.limits.rules import Cap
from apps.prices.catalogue import normalised
from apps.prices.rate_tables import tables_of
from apps.runs import bodies
from apps.runs.answers import LimitRoom, ModelRoom, Room
from apps.runs.enforcement import pricing
from apps.runs.enforcement.context import RunContext
from apps.runs.models import Run


def room_of(ctx: RunContext, run: Run, request: object) -> Room:
    """With the limits and prices of the models that the request names."""
    if run.supervisor:
        return Room([], {})
    workflow = ctx.workflow_of(run)
    limits = _limits(ctx, run, workflow.active_caps if isinstance(request, bodies.Start) else workflow.spending_caps)
    names, terms = _models_in(request)
    models = {}
    for name in names:
        model = ctx.configuration.resolver.resolve(name)
        its_limits = _limits(ctx, run, ctx.configuration.model_caps(model.id if model else None))
        has_cost_limit = any(limit.kind == Kind.COST for limit in (*limits, *its_limits))
        tables = tables_of(ctx.configuration.prices.quote(name, ctx.now, terms)) if has_cost_limit else []
        models[name] = ModelRoom(its_limits, tables)
    return Room(limits, models)


def _models_in(request: object) -> tuple[set[str], Terms]:
    if isinstance(request, bodies.CallRequest):
        return {request.model}, pricing.dearest_terms(request, normalised(request.terms()))
    if isinstance(request, bodies.Report):
        parts, terms = request.read()
        return {part.model for part in parts if part.model}, normalised(terms)
    return set(), Terms()


def _limits(ctx: RunContext, run: Run, caps: Iterable[Cap]) -> list[LimitRoom]:
    held = [cap for cap in caps if cap.mode == Mode.ENFORCE and cap.kind != Kind.PARALLEL]
    return [
        LimitRoom(
            id=standing.cap.id or 0,
            name=standing.cap.shown_name,
            kind=standing.cap.kind,
            per_run=standing.cap.period == Period.RUN,
            used=standing.used or 0,
            maximum=standing.cap.maximum,
            resets_at=standing.resets_at,
        )
        for standing in ctx.standings(run, held)
    ]
