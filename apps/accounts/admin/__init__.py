"""The admins of this app's models and of the workspaces app's, which lies below the admin's base classes."""

from apps.accounts.admin import people, security, workspaces  # noqa: F401
