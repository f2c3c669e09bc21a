"""The frame around every change to configuration."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from apps.workspaces import signals
from apps.workspaces.access import BEING_EDITED, Access, confirmed
from apps.workspaces.actors import editor
from apps.workspaces.locks import locked
from apps.workspaces.permissions import Permission


@contextmanager
def editing(access: Access, permission: Permission | None = None) -> Iterator[Access]:
    """Locks the workspace, and yields the actor's access as it stands under the lock, which must have `permission`.

    Edits nest: wrap several services in one, passing them the access it yields, to make them all or nothing.
    """
    with locked(access.workspace_id) as lock:
        outermost = editor.get() is None
        # An inner edit keeps the access confirmed at the start, which the edit itself may be taking away.
        if editor.get() != access.actor:
            access = confirmed(access, lock)
        if permission:
            access.require(permission)
        token = editor.set(access.actor)
        try:
            lock.config_version = BEING_EDITED
            yield access
        finally:
            editor.reset(token)
        if outermost:
            # Random, not a count: a number used by a transaction that rolls back must never come up again.
            lock.config_version = secrets.randbits(62) + 1
            signals.configuration_changed.send(sender=None, workspace_id=access.workspace_id)
