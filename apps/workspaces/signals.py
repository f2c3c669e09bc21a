"""How an app tells those above it of a change. They are sent inside the change's transaction."""

from django.dispatch import Signal

# An edit is complete. Arguments: workspace_id.
configuration_changed = Signal()

# The timezone or week start may be about to change. This one is sent before the lock is taken, so that slow reading can
# be done first. Arguments: workspace_id, timezone, week_start.
calendar_changing = Signal()

# The timezone or week start changed. Arguments: workspace_id.
calendar_changed = Signal()

# Rows of the sender's class were written by `workspaces.bulk`. Arguments: changes, at.
changed_in_bulk = Signal()

# Projects, workflows or models are about to be deleted; the sender is their class. Arguments: instances, access.
removing = Signal()

# The names under which usage reaches them are about to change. The sender and arguments are those of `removing`.
rerouting = Signal()

# The clock went back, or a wrong one was corrected. Arguments: lock, step.
clock_stepped = Signal()

# A transaction is about to find a new configuration, or stale totals. Sent without the lock, with its values as `lock`.
preparing = Signal()
