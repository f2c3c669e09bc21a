"""What projects, workflows and models share: a unique slug, and deletion that keeps the row."""

from typing import Any

from apps.core import clock
from apps.core.errors import Conflict
from apps.core.validation import check
from apps.workspaces import signals
from apps.workspaces.access import Access
from apps.workspaces.models import Removable


def save_with_unique_slug(instance: Any, **namespace: int) -> None:
    check(instance)
    namesakes = type(instance).objects.filter(slug=instance.slug, deleted_at=None, **namespace)
    if namesakes.exclude(pk=instance.pk).exists():
        raise Conflict(f"Another {instance._meta.verbose_name} has the slug {instance.slug!r}.", attr="slug")
    instance.save()


def announce_rerouting(access: Access, instance: Removable) -> None:
    signals.rerouting.send(sender=type(instance), instance=instance, access=access)


def remove(access: Access, instance: Removable) -> None:
    signals.removing.send(sender=type(instance), instance=instance, access=access)
    instance.deleted_at = clock.now()
    instance.save()
