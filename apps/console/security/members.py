import logging
from typing import Any

from django import forms
from django.http import HttpResponse

from apps.accounts import mail, services
from apps.accounts.managing import OPERATORS_KEEP_ACCESS, operators
from apps.accounts.models import Invitation
from apps.console.security.common import GrantForm, ManagersOnly, SecurityTab, grants_by_user
from apps.events.outbound import NotSent
from apps.ui import paging
from apps.ui.form_views import ConfirmPage, FormPage
from apps.ui.forms import FilterForm, search_field
from apps.ui.searching import containing
from apps.workspaces.models import Membership
from apps.workspaces.selectors import fresh
from apps.workspaces.services.members import remove_member

logger = logging.getLogger(__name__)


class MemberFilters(FilterForm):
    search = search_field("Search members")


class Members(SecurityTab):
    template_name = "console/security/members.html"

    def context(self) -> dict[str, Any]:
        filters = MemberFilters(self.request.GET)
        named = containing(filters.chosen.get("search", ""), "user__email", "user__name")
        members = Membership.objects.filter(named, workspace=self.workspace)
        page: paging.Page[Membership] = paging.numbered(
            self.request, members.select_related("user").order_by("user__email")
        )
        grants = grants_by_user(self.workspace.pk, (member.user_id for member in page.items))
        sent = Invitation.objects.filter(workspace=self.workspace).select_related("role", "invited_by").order_by("-pk")
        invitations: paging.Page[Invitation] = paging.numbered(self.request, sent, size=10, parameter="invitations")
        outside = operators().exclude(pk__in=Membership.objects.filter(workspace=self.workspace).values("user_id"))
        return {
            "filters": filters,
            "page": page,
            "rows": [(member, grants[member.user_id]) for member in page.items],
            "invitations": invitations,
            "acceptable": services.acceptable(self.workspace.pk, invitations.items),
            "has_operators": operators().exists(),
            "other_operators": outside.count(),
            # They have not joined this workspace, so their addresses are not for its members to see.
            "named_operators": outside if self.access.is_operator else [],
            "about_operators": OPERATORS_KEEP_ACCESS,
        }


class AboutMembers(ManagersOnly):
    parents = [("Members", "members")]


class InviteForm(GrantForm):
    field_order = ["email"]

    email = forms.EmailField(max_length=254, widget=forms.EmailInput({"autocomplete": "off"}))
    by_email = forms.BooleanField(
        label="Send the invitation by email", required=False, help_text="Otherwise you get a link to pass on."
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        by_email = self.fields["by_email"]
        by_email.initial, by_email.disabled = mail.is_set_up(), not mail.is_set_up()
        if by_email.disabled:
            by_email.help_text = "Email is not set up (RUNCAP_EMAIL_URL), so you get a link to pass on."


class Invite(AboutMembers, FormPage):
    title = "Invite a member"
    form_class = InviteForm
    submit_label = "Invite"

    def form_arguments(self) -> dict[str, Any]:
        return {"access": self.access}

    def save(self, form: InviteForm) -> HttpResponse | None:
        self._offer = [form.cleaned_data[name] for name in ("email", "role", "projects")]
        self._to_mail = (
            services.invite(self.access, *self._offer, emailed=True) if form.cleaned_data["by_email"] else None
        )
        return None if self._to_mail else self._show_link()

    def after_saving(self) -> HttpResponse | None:
        if self._to_mail is None:
            return None
        try:
            mail.send_invitation(*self._to_mail)
        except NotSent as error:
            logger.error("The mail server did not take an invitation: %s %s", error, error.body.text)
            return self._show_link(mail_failure=str(error))
        self.success_message = f"Invitation sent to {self._to_mail[0].email}."
        return None

    def _show_link(self, *, mail_failure: str = "") -> HttpResponse:
        invitation, link = services.invite(self.access, *self._offer)
        return self.render(
            "console/security/shown_once.html",
            title="Pass this link on",
            description=f"It lets {invitation.email} join. It works once, for seven days.",
            secret=link,
            noun="link",
            mail_failure=mail_failure,
        )


class WithdrawInvitation(AboutMembers, ConfirmPage):
    title = "Withdraw this invitation?"
    submit_label = "Withdraw invitation"
    success_message = "Invitation withdrawn."
    service = staticmethod(services.withdraw_invitation)

    def load(self, invitation_id: int = 0, **_: Any) -> None:
        self.instance = fresh(self.access, Invitation(pk=invitation_id))
        self.description = f"The link for {self.instance.email} stops working."


class RemoveMember(AboutMembers, ConfirmPage):
    title = "Remove this member?"
    submit_label = "Remove member"
    success_message = "Member removed."

    def load(self, member_id: int = 0, **_: Any) -> None:
        self.member = fresh(self.access, Membership(pk=member_id))
        self.description = f"{self.member} loses every role here at once. API keys that they created go on working."
        if self.member.user in operators():
            self.description = f"{self.member} loses every role here, but keeps access. {OPERATORS_KEEP_ACCESS}"
            self.success_message = f"{self.member} is no longer a member, but keeps access as an operator."

    def save(self, form: Any) -> str | None:
        remove_member(self.access, self.member)
        return "/" if self.member.user == self.person else None
