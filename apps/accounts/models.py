from datetime import timedelta
from typing import Any

from django.db import models

from apps.core import clock
from apps.projects.models import Project
from apps.workspaces.models import Role, User, WorkspaceOwned

INVITATION_LIFE = timedelta(days=7)


class Invitation(WorkspaceOwned):
    """An offer of a role. It gives nothing until it is accepted, and then only what its sender still can."""

    entity_type = "invitation"
    unaudited_fields = ("digest",)

    email = models.EmailField()
    role = models.ForeignKey(Role, models.CASCADE, related_name="+")
    # Empty for a role on the whole workspace.
    project_ids = models.JSONField(default=list, blank=True, editable=False)
    # Empty if a command made it.
    invited_by = models.ForeignKey(User, models.PROTECT, null=True, blank=True, editable=False, related_name="+")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    # The link went only to that address, so opening it shows whose address it is.
    emailed = models.BooleanField(default=False, editable=False)
    expires_at = models.DateTimeField(editable=False)

    # Set just before it is deleted, so that the audit trail can tell this from a withdrawal.
    accepted = False

    def __str__(self) -> str:
        return self.email

    @property
    def has_expired(self) -> bool:
        return self.expires_at <= clock.now()

    def projects(self) -> models.QuerySet[Project]:
        return Project.objects.filter(workspace_id=self.workspace_id, pk__in=self.project_ids).order_by("slug")

    def audit_values(self) -> dict[str, Any]:
        slugs = list(self.projects().values_list("slug", flat=True))
        values = {"email": self.email, "role": self.role.name, "projects": slugs or None}
        return values | ({"accepted": True} if self.accepted else {})


class UnprovenAddress(models.Model):
    """The account was made from a link that an admin copied, so anyone could have claimed its address."""

    user = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="+")

    class Meta:
        verbose_name_plural = "unproven addresses"

    def __str__(self) -> str:
        return str(self.user)
