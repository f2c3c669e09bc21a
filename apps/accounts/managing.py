"""People's accounts, which belong to the installation and are its operator's to manage."""

import logging
from typing import Any

from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.db import transaction
from django.db.models import QuerySet

from apps.accounts.services import address_is_unproven
from apps.core.errors import Conflict, Forbidden, Invalid
from apps.core.validation import apply_changes, check
from apps.ui.people import admins_of
from apps.workspaces.access import Access
from apps.workspaces.locks import locked
from apps.workspaces.models import User
from apps.workspaces.selectors import one

logger = logging.getLogger(__name__)

OPERATORS_KEEP_ACCESS = (
    "An operator can see and change everything in every workspace, with or without a role. "
    "To end that, another operator turns off Operator on their user in the Django admin."
)


def operators() -> QuerySet[User]:
    return User.objects.filter(is_superuser=True, is_active=True).order_by("pk")


def account_of(email: str) -> User:
    return one(User.objects.filter(email=email.strip().lower(), is_key=False), f"account for {email}")


@transaction.atomic
def update_person(access: Access, person: User, **changes: Any) -> User:
    # Operators wait for each other here, so that two cannot remove each other at once.
    if access.actor.user_id not in list(operators().select_for_update(no_key=True).values_list("pk", flat=True)):
        raise Forbidden("Only the installation's operator can change an account.")
    person = User.objects.get(pk=person.pk)
    if person.is_key:
        raise Invalid("This stands for an API key. Revoke the key instead.")
    changed = apply_changes(person, changes, {"name", "is_active", "is_superuser"})
    if person.pk == access.actor.user_id and (own := changed - {"name"}):
        raise Conflict("Ask another operator to do this to your own account.", attr=min(own))
    if "is_active" in changed and not person.is_active:
        _require_other_admins(person)
    check(person)
    person.save(update_fields=changed)
    if "is_active" in changed:  # on too, for an account that an earlier release switched off
        person.end_sessions()
    return person


def _require_other_admins(person: User) -> None:
    # Each lock is held until the caller commits, and they are taken in order.
    for membership in person.memberships.select_related("workspace").order_by("workspace_id"):
        with locked(membership.workspace_id):
            if admins_of(membership.workspace) == [person.email]:
                detail = f"{person} is the last admin of {membership.workspace}. Make someone else an admin first."
                raise Conflict(detail, attr="is_active")


def make_operator(person: User) -> None:
    """For whoever can run commands on the server, since an installation that they set up has no operator yet."""
    if address_is_unproven(person.email):
        raise Conflict(f"Nothing shows that {person} is its owner's account. Have them use `runcap password` first.")
    person.is_superuser = True
    person.save(update_fields=["is_superuser"])
    logger.info("A command made person %s an operator", person.pk)


@transaction.atomic
def reset_two_factor(person: User) -> None:
    """For someone who has lost both their authenticator and their recovery codes."""
    if not Authenticator.objects.filter(user=person).delete()[0]:
        raise Conflict(f"{person} does not use two-factor sign-in.")
    person.end_sessions()  # the lost phone may be signed in
    logger.info("An operator reset the two-factor sign-in of person %s", person.pk)


@transaction.atomic
def unlink_single_sign_on(person: User) -> None:
    """The next identity whose verified address is theirs takes its place."""
    if not SocialAccount.objects.filter(user=person).delete()[0]:
        raise Conflict(f"{person} has not used single sign-on.")
    person.end_sessions()
    logger.info("An operator unlinked the single sign-on of person %s", person.pk)
