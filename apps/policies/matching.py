"""Finds the decisions that meet several criteria, starting from whichever is rare.

Each condition has an index, but a database cannot tell which is the rare one. Left to guess, it may read a
million decisions in the common state to find five of the rare action.
"""

from functools import reduce
from operator import or_
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from apps.policies.models import Decision, PolicyVerdict
from apps.workspaces.locks import first_id

Criterion = list[Q]  # any one of them meets it

FEW = 10_000


def any_of(criterion: Criterion) -> Q:
    return reduce(or_, criterion, Q())


def ids_of(workspace_id: int) -> range:
    return range(first_id(workspace_id), first_id(workspace_id + 1))


def matching(
    workspace_id: int,
    criteria: list[Criterion],
    verdicts: QuerySet[PolicyVerdict] | None = None,
    ids: range | None = None,
) -> QuerySet[Decision]:
    """With `verdicts`, only the decisions that have one of them. `ids` are some of the workspace's own."""
    ids = ids_of(workspace_id) if ids is None else ids
    mine = Decision.objects.filter(workspace_id=workspace_id)
    conditions: list[Any] = [any_of(criterion) for criterion in criteria]
    sources: list[list[QuerySet[Any, Any]]] = [[mine.filter(q).values("pk") for q in each] for each in criteria]
    if verdicts is not None:
        conditions.append(Exists(verdicts.filter(decision_id=OuterRef("pk"))))
        sources.append([verdicts.values("decision_id")])

    # The indexes begin with workspace_id, so naming the workspace by its range of ids keeps them out of the plan.
    found = Decision.objects.filter(*conditions, pk__gte=ids.start, pk__lt=ids.stop)
    if sum(map(len, sources)) > 1:
        for first, *others in sources:
            if all(not each[FEW:].exists() for each in (first, *others)):
                return found.filter(pk__in=first.union(*others, all=True) if others else first)
    has_an_index = any(len(criterion) == 1 for criterion in criteria)
    return found.filter(workspace_id=workspace_id) if has_an_index else found
