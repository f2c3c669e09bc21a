"""Narrows the decision log by time and by attribute. Neither has an index, which every decision would pay for."""

import json
import re
from bisect import bisect_left
from datetime import datetime, timedelta

from django.db.models import Exists, OuterRef, Q

from apps.policies.matching import ids_of
from apps.policies.models import Decision, LargeAttributes
from apps.workspaces.locks import first_id, peek

_CLOCKS_MAY_DIFFER = timedelta(minutes=5)
_BARE_VALUE = re.compile(r"-?[0-9]+(\.[0-9]+)?|true|false|null")


def during(workspace_id: int, since: datetime | None, until: datetime | None) -> tuple[range, Q]:
    """Ids rise with time, so the range of them spares reading the rest. The condition is exact."""
    ids, condition = ids_of(workspace_id), Q()
    if since:
        ids = range(_first_id_from(workspace_id, since, -_CLOCKS_MAY_DIFFER), ids.stop)
        condition &= Q(created_at__gte=since)
    if until:
        ids = range(ids.start, _first_id_from(workspace_id, until, _CLOCKS_MAY_DIFFER))
        condition &= Q(created_at__lt=until)
    return ids, condition


def _first_id_from(workspace_id: int, moment: datetime, margin: timedelta) -> int:
    ids = range(first_id(workspace_id), peek(workspace_id).last_id + 1)
    times = Decision.objects.order_by("pk").values_list("created_at", flat=True)

    def is_reached(pk: int) -> bool:
        created_at = times.filter(pk__range=(pk, ids[-1])).first()
        return created_at is None or created_at - margin >= moment

    return ids.start + bisect_left(ids, True, key=is_reached)


def with_attribute(wanted: str) -> Q:
    """`wanted` is "name=value", or a value alone for any attribute. The attribute may lie at any depth."""
    name, _, value = (part.strip() for part in wanted.partition("=")) if "=" in wanted else ("", "", wanted)
    written = f'"{_as_json(value)}"' + (f"|{re.escape(value)}" if _BARE_VALUE.fullmatch(value) else "")
    before = rf'"{_as_json(name.rpartition(".")[2])}"\s*:\s*(\[([^]]*,)?)?' if name else r"[:,\[]"
    pattern = rf"{before}\s*({written})\s*[],}}]"
    # A plain search first, which is far cheaper than the pattern.
    word = max(re.findall(r"[A-Za-z0-9]+", value), key=len, default="")
    large = LargeAttributes.objects.filter(Q(text__contains=word), text__regex=pattern, pk=OuterRef("pk"))
    return (Q(attributes__contains=word) & Q(attributes__regex=pattern)) | (Q(attributes="") & Q(Exists(large)))


def _as_json(text: str) -> str:
    """A pattern for each way in which a caller's JSON may have spelled this text."""
    return "".join(each if each.isascii() and each.isalnum() else f"({_spellings(each)})" for each in text)


def _spellings(character: str) -> str:
    digits = character.encode("utf-16-be").hex(" ", 2).split()
    escapes = {"".join(rf"\u{case(unit)}" for unit in digits) for case in (str.lower, str.upper)}
    plain = {json.dumps(character, ensure_ascii=False)[1:-1], *([r"\/"] if character == "/" else [])}
    return "|".join(map(re.escape, sorted(plain | escapes)))
