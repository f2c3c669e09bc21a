from apps.core.validation import check
from apps.workspaces.access import Access
from apps.workspaces.editing import editing
from apps.workspaces.models import Grant, Membership, ProjectPermission, User
from apps.workspaces.permissions import Permission
from apps.workspaces.selectors import fresh
from apps.workspaces.services.grants import revoke_grant


def add_member(access: Access, email: str) -> Membership:
    """Someone new to the installation gets an account with no password."""
    with editing(access, Permission.WORKSPACE_MANAGE) as access:
        person = User(email=email.strip().lower())
        person.set_unusable_password()
        check(person)
        user, _ = User.objects.get_or_create(email=person.email, is_key=False, defaults={"password": person.password})
        membership, _ = Membership.objects.get_or_create(workspace_id=access.workspace_id, user=user)
        return membership


def remove_member(access: Access, membership: Membership) -> None:
    with editing(access, Permission.WORKSPACE_MANAGE) as access:
        membership = fresh(access, membership)
        for grant in Grant.objects.filter(workspace_id=access.workspace_id, user=membership.user):
            revoke_grant(access, grant)
        ProjectPermission.objects.filter(
            content_object__workspace_id=access.workspace_id, user=membership.user
        ).delete()
        membership.delete()
