"""What projects, workflows and models share: a unique slug, and deletion that keeps the row."""

from collections.abc import Sequence
from typing import Any

from apps.core import clock
from apps.core.errors import Conflict
from apps.core.validation import check
from apps.workspaces import bulk, signals
from apps.workspaces.access import Access
from apps.workspaces.models import Removable

_MOST_IN_A_QUERY = 1000


def save_with_unique_slug(instance: Any, **namespace: int) -> None:
    check(instance)
    namesakes = type(instance).objects.filter(slug=instance.slug, deleted_at=None, **namespace)
    if namesakes.exclude(pk=instance.pk).exists():
        raise Conflict(f"Another {instance._meta.verbose_name} has the slug {instance.slug!r}.", attr="slug")
    instance.save()


def announce_rerouting(access: Access, *instances: Removable) -> None:
    for some in _in_batches(instances):
        signals.rerouting.send(sender=type(some[0]), instances=some, access=access)


def remove(access: Access, *instances: Removable) -> None:
    for some in _in_batches(instances):
        signals.removing.send(sender=type(some[0]), instances=some, access=access)
        for instance in some:
            instance.deleted_at = clock.now()
        bulk.save_all([(instance, instance.audit_values()) for instance in some])


def _in_batches(instances: Sequence[Removable]) -> list[Sequence[Removable]]:
    return [instances[first : first + _MOST_IN_A_QUERY] for first in range(0, len(instances), _MOST_IN_A_QUERY)]
