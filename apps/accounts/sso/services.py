from allauth.socialaccount.models import SocialAccount
from django.contrib.auth.hashers import make_password
from django.db import transaction

from apps.accounts.models import UnprovenAddress
from apps.accounts.services import is_invited
from apps.core.errors import Forbidden
from apps.workspaces.models import User


@transaction.atomic
def link_identity(issuer: str, subject: str, address: str) -> SocialAccount:
    """Ties an identity, at its first sign-in, to the account with its verified address. It grants nothing.

    Only someone who is invited gets a new account, because some providers will vouch for anyone in the world.
    """
    if is_invited(address):
        User.objects.get_or_create(email=address, defaults={"password": make_password(None)})
    person = User.objects.select_for_update(no_key=True).filter(email=address, is_key=False).first()
    if person is None:
        raise Forbidden(f"{address} has no account here. Ask an admin of your workspace for an invitation.")
    if not person.is_active:
        raise Forbidden(f"The account {address} is switched off. Whoever runs Runcap can switch it on again.")
    identity, _ = SocialAccount.objects.get_or_create(user=person, provider=issuer, defaults={"uid": subject})
    if identity.uid != subject:  # addresses are given to new people, and subjects never are
        raise Forbidden(
            f"The account {address} belongs to an earlier identity with that address. "
            "If it is yours, ask whoever runs Runcap to unlink that one."
        )
    if UnprovenAddress.objects.filter(user=person).delete()[0]:
        # Whoever chose the password may not own the address. This signs them out as well.
        person.set_unusable_password()
        person.save(update_fields=["password"])
    return identity
