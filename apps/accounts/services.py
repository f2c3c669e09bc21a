import secrets
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from allauth.account.signals import password_reset
from django.contrib.contenttypes.models import ContentType
from django.db import IntegrityError, transaction
from django.dispatch import receiver
from django.urls import reverse

from apps.accounts.links import nobody_has_an_account
from apps.accounts.models import INVITATION_LIFE, Invitation, UnprovenAddress
from apps.core import clock
from apps.core.errors import Conflict, Forbidden, NotFound
from apps.core.links import absolute_url
from apps.core.validation import validate_and_save
from apps.projects.models import Project
from apps.workspaces.access import Access, command_access, people_access, person_access
from apps.workspaces.actors import Actor, ActorKind, Via
from apps.workspaces.authentication import key_digest
from apps.workspaces.editing import editing
from apps.workspaces.models import Membership, Role, User, Workspace
from apps.workspaces.permissions import ADMINS, Permission
from apps.workspaces.selectors import fresh, role_by_name
from apps.workspaces.services.grants import grant_role, require_held
from apps.workspaces.services.members import add_member
from apps.workspaces.services.workspaces import create_workspace

_WHOLE_WORKSPACE = (None,)


def grant_in(access: Access, user: User, role: Role, projects: Sequence[Project]) -> None:
    """Gives the role on each project or, with none, on the workspace."""
    with editing(access) as access:
        for project in projects or _WHOLE_WORKSPACE:
            grant_role(access, user, role, project)


def make_admin(access: Access, email: str) -> User:
    with editing(access) as access:
        person = add_member(access, email).user
        grant_role(access, person, role_by_name(access, ADMINS))
        return person


@transaction.atomic
def create_first_admin(email: str, password: str | None) -> User:
    """Makes the installation's operator."""
    # There is no workspace to lock yet. Any row that always exists makes a second request wait for the first.
    ContentType.objects.select_for_update().get(pk=ContentType.objects.get_for_model(User).pk)
    if not nobody_has_an_account():
        raise Conflict("This link has already been used.")
    return User.objects.create_superuser(email, password)


@transaction.atomic
def found_workspace(operator: User, *, slug: str, name: str, timezone: str) -> Workspace:
    """Creates a workspace with the operator as its first admin."""
    if not operator.is_superuser:
        raise Forbidden("Only the installation's operator can create a workspace.")
    actor = Actor(ActorKind.PERSON, operator.email, Via.PAGE, operator.pk)
    workspace = create_workspace(actor, slug=slug, name=name, timezone=timezone)
    make_admin(person_access(operator, workspace.pk, Via.PAGE), operator.email)
    return workspace


def address_is_unproven(email: str) -> bool:
    """Such an account joins a workspace only by invitation: adding it by address might let in an impostor."""
    return UnprovenAddress.objects.filter(user__email=email.strip().lower()).exists()


@receiver(password_reset)
def _prove_address(user: User, **_: Any) -> None:
    """The link came by email or from the operator, and using it signed out anyone else."""
    UnprovenAddress.objects.filter(user=user).delete()


def invite(
    access: Access, email: str, role: Role, projects: Sequence[Project] = (), *, emailed: bool = False
) -> tuple[Invitation, str]:
    """Returns the invitation and its link, which is not stored. It replaces any other to that address."""
    token, email = secrets.token_hex(24), email.strip().lower()
    with editing(access, Permission.WORKSPACE_MANAGE) as access:
        role = fresh(access, role)
        project_ids = [fresh(access, project).pk for project in projects]
        _require_may_offer(access, role, project_ids)
        if Membership.objects.filter(workspace_id=access.workspace_id, user__email=email).exists():
            raise Conflict(f"{email} is already a member.", attr="email")
        Invitation.objects.filter(workspace_id=access.workspace_id, email=email).delete()
        invitation = Invitation(
            workspace_id=access.workspace_id,
            email=email,
            role=role,
            project_ids=project_ids,
            invited_by_id=access.actor.user_id,
            digest=key_digest(token),
            emailed=emailed,
            expires_at=clock.now() + INVITATION_LIFE,
        )
        validate_and_save(invitation)
    return invitation, absolute_url(reverse("invitation", args=[token]))


def _require_may_offer(access: Access, role: Role, project_ids: Sequence[int]) -> None:
    for project_id in project_ids or _WHOLE_WORKSPACE:
        require_held(access, role.permissions, project_id)


def withdraw_invitation(access: Access, invitation: Invitation) -> None:
    with editing(access, Permission.WORKSPACE_MANAGE) as access:
        fresh(access, invitation).delete()


def open_invitation(token: str) -> Invitation | None:
    invitations = Invitation.objects.select_related("workspace", "role", "invited_by")
    return next(filter(can_be_accepted, invitations.filter(digest=key_digest(token))), None)


def is_invited(email: str) -> bool:
    return any(map(can_be_accepted, Invitation.objects.filter(email=email)))


def can_be_accepted(invitation: Invitation) -> bool:
    return bool(acceptable(invitation.workspace_id, [invitation]))


def acceptable(workspace_id: int, invitations: Sequence[Invitation]) -> list[Invitation]:
    """Those that have not expired, and whose senders can still give what they offer."""
    senders = people_access([each.invited_by for each in invitations if each.invited_by], workspace_id, Via.PAGE)
    offered = [project_id for each in invitations for project_id in each.project_ids]
    projects = list(Project.objects.filter(workspace_id=workspace_id, pk__in=offered, deleted_at=None))
    found = []
    for invitation in invitations:
        sender = senders.get(invitation.invited_by_id) if invitation.invited_by_id else _access_of_sender(invitation)
        if sender and not invitation.has_expired:
            with suppress(Forbidden, NotFound):
                _require_still_on_offer(sender, invitation, projects)
                found.append(invitation)
    return found


def _require_still_on_offer(sender: Access, invitation: Invitation, live_projects: Sequence[Project]) -> None:
    sender.require(Permission.WORKSPACE_MANAGE)
    project_ids = [project.pk for project in live_projects if project.pk in invitation.project_ids]
    if invitation.project_ids and not project_ids:
        raise NotFound  # rather than let no projects mean the whole workspace
    _require_may_offer(sender, invitation.role, project_ids)


def accept_as_new_person(invitation: Invitation, password: str) -> User:
    """Never touches an account that exists, even one without a password: the sender may hold this link."""
    person = User(email=invitation.email)
    person.set_password(password)  # slow on purpose, so it is done before the transaction
    with transaction.atomic():
        try:
            person.save()
        except IntegrityError:
            raise Conflict("There is already an account for this address. Sign in to accept.") from None
        if not invitation.emailed:
            UnprovenAddress.objects.create(user=person)
        accept(invitation, person)
    return person


def accept(invitation: Invitation, person: User) -> None:
    if person.email != invitation.email:
        raise Forbidden(f"This invitation is for {invitation.email}.")
    try:
        with editing(_access_of_sender(invitation)) as access:
            invitation = fresh(access, invitation)
            projects = list(invitation.projects().filter(deleted_at=None))
            _require_still_on_offer(access, invitation, projects)
            add_member(access, person.email)
            grant_in(access, person, invitation.role, projects)
            # The role is the sender's gift, but the acceptance is the new member's own act.
            with editing(person_access(person, invitation.workspace_id, Via.PAGE)):
                invitation.accepted = True
                invitation.delete()
    except (Forbidden, NotFound):
        raise Conflict("What this invitation offered can no longer be given. Ask for a new one.") from None


def _access_of_sender(invitation: Invitation) -> Access:
    if invitation.invited_by is None:
        return command_access(invitation.workspace_id, "runcap workspace create")
    return person_access(invitation.invited_by, invitation.workspace_id, Via.PAGE)
