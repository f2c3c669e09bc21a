"""A workspace's policies in force, compiled once per process for each version of its configuration."""

import threading
from datetime import timedelta
from typing import Any

import msgspec
from cachetools import LRUCache
from django.dispatch import receiver

from apps.counters.counter import Counter
from apps.policies.models import Policy
from apps.policies.rules import CompiledPolicy, Share
from apps.workspaces.access import BEING_EDITED
from apps.workspaces.locks import LockState
from apps.workspaces.signals import preparing


class Published:
    def __init__(self, workspace_id: int, version: int) -> None:
        self.version = version
        rows = Policy.objects.filter(workspace_id=workspace_id, deleted_at=None).defer("draft").order_by("slug")
        self.policies = [
            CompiledPolicy(row.pk, row.slug, row.version, definition, row.counter_ids)
            for row in rows
            if (definition := row.published_definition)
        ]
        self.counters = {counter.id: counter for policy in self.policies for counter in policy.counters}

    def is_in_force(self, share: Share) -> bool:
        """Not if its counter has since been restarted or removed."""
        return share.counter_id in self.counters

    def counter_of(self, share: Share) -> Counter:
        window = timedelta(seconds=self.counters[share.counter_id].definition.window_seconds)
        return Counter(str(share.counter_id), msgspec.json.encode(share.group).decode(), window)


_cache: LRUCache[int, Published] = LRUCache(maxsize=2000)
_cache_mutex = threading.Lock()


def published_at(lock: LockState) -> Published:
    with _cache_mutex:
        published = _cache.get(lock.workspace_id)
    if published is None or published.version != lock.config_version:
        published = Published(lock.workspace_id, lock.config_version)
        if lock.config_version != BEING_EDITED:
            with _cache_mutex:
                _cache[lock.workspace_id] = published
    return published


@receiver(preparing)
def _compile(lock: LockState, **_: Any) -> None:
    published_at(lock)
