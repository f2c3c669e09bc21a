"""How an app tells those above it of a change. They are sent inside the change's transaction."""

from django.dispatch import Signal

# An edit is complete. Arguments: workspace_id.
configuration_changed = Signal()

# The timezone or week start may be about to change. This one is sent before the lock is taken, so that slow reading can
# be done first. Arguments: workspace_id, timezone, week_start.
calendar_changing = Signal()

# The timezone or week start changed. Arguments: workspace_id.
calendar_changed = Signal()

# A project, workflow or model is about to be deleted; the sender is its class. Arguments: instance, access.
removing = Signal()

# The names under which usage reaches a project, workflow or model are about to change; the sender is
# its class. Arguments: instance, access.
rerouting = Signal()

# The clock went back, or a wrong one was corrected. Arguments: lock, step.
clock_stepped = Signal()
