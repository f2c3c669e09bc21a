"""What a dispatcher is told about runs."""

from collections.abc import Collection
from typing import Any

import msgspec

from apps.events import feed
from apps.events.models import EventType
from apps.runs.answers import answer_for
from apps.runs.enforcement.context import RunContext
from apps.runs.models import Payload, Run


def announce(ctx: RunContext, kind: EventType, run: Run, **more: Any) -> None:
    data = msgspec.to_builtins(answer_for(run, ctx.configuration)) | more
    payload_id = run.pk if kind == EventType.RUN_RELEASED else None
    ctx.outbox.add(kind, data, run.project_id, payload_id=payload_id)


def _payloads(run_ids: Collection[int]) -> dict[int, str]:
    return dict(Payload.objects.filter(pk__in=run_ids).values_list("pk", "text"))


feed.payload_sources.append(_payloads)
