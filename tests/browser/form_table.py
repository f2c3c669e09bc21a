"""Every form, with what a person types into it and what someone else may do while it is open."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import pyotp

from apps.accounts.links import first_admin_link, set_password_link
from apps.accounts.services import invite
from apps.workspaces.selectors import role_by_name
from tests.accounts.steps import NEW_PASSWORD, sign_in, turn_on_two_factor
from tests.browser.sample import LONG_NAME, WORD
from tests.console.forms import submit
from tests.factories import PASSWORD, WorkspaceFactory, operator
from tests.people import member, signed_in
from tests.policies.calls import draft, refunds


@dataclass(frozen=True)
class Form:
    """A form under /w/. In a field's name or value, {limit_id} and the like stand for the sample's URL arguments."""

    typed: dict = field(default_factory=dict)
    in_dialog: bool = True
    # For an edit: what someone else saves in the form's other fields.
    theirs: dict | None = None
    # For a confirmation: a change to its object, after which it must ask again.
    change: Callable | None = None
    # Whether it must refuse once someone else has sent the same form.
    only_once: bool = False
    # What the person reads after sending it a second time.
    when_resent: str = "had already been sent"


def patching(path, **changes):
    return lambda sample: sample.api.patch(path.format_map(sample.arguments), **changes)


def saving(name, /, **changes):
    return lambda sample: submit(signed_in(sample.colleague), sample.url(name), **changes)


def start_the_waiting_run(sample):
    sample.api.finish({"id": sample.arguments["run_id"]})


def replace_the_estimate(sample):
    sample.api.report({"id": sample.arguments["run_id"]}, 3, f"{WORD}-estimate")


def edit_the_draft(sample):
    draft(sample.api, refunds(name=f"{WORD} again"), sample.arguments["slug"])


NAMED, RENAMED, INCREASE = {"name": "New"}, {"name": "Renamed"}, {"amount": "5", "reason": "A launch"}
raise_the_limit = patching("/limits/{limit_id}", maximum=9)

FORMS = {
    "stop_run": Form({"message": "Not needed"}, change=start_the_waiting_run),
    "void_report": Form({"reason": "A mistake"}, change=replace_the_estimate, only_once=True),
    "add_limit": Form({"new1-maximum": "9M"}),
    "edit_limit": Form({"limit{limit_id}-maximum": "77"}, theirs={"limit{limit_id}-mode": "monitor"}),
    "remove_limit": Form(change=raise_the_limit, only_once=True),
    "add_increase": Form(INCREASE, change=raise_the_limit),
    "request_increase": Form(INCREASE, change=raise_the_limit),
    "grant_increase": Form({"note": "This once"}, change=raise_the_limit, only_once=True),
    "decline_increase": Form({"note": "Not now"}, change=raise_the_limit, only_once=True),
    "end_increase": Form(change=patching("/limits/{limit_id}", name="Renamed"), only_once=True),
    "add_price": Form({"model": "{model}", "starts_on": "2027-05-01", "input": "1", "output": "2"}),
    "edit_price": Form({"input": "$2.00"}, theirs={"output": "$9.00"}),
    "remove_price": Form(change=saving("edit_price", input="3"), only_once=True),
    "edit_fallback_rate": Form({"rate": "$50.00"}, theirs={}),
    "add_project": Form(NAMED),
    "project_settings": Form(RENAMED, in_dialog=False, theirs={}),
    "delete_project": Form(change=saving("project_settings", **RENAMED), only_once=True),
    "add_workflow": Form(NAMED),
    "workflow_settings": Form(RENAMED, in_dialog=False, theirs={"supervisor": "on"}),
    "delete_workflow": Form(change=saving("workflow_settings", **RENAMED), only_once=True),
    "add_model": Form(NAMED),
    "edit_model": Form(RENAMED, theirs={"patterns": "other-*"}),
    "delete_model": Form(change=saving("edit_model", **RENAMED), only_once=True),
    "invite": Form({"email": "another@example.com"}),
    "withdraw_invitation": Form(only_once=True),
    "member": Form(in_dialog=False),
    "remove_member": Form(only_once=True),
    "revoke_grant": Form(change=saving("edit_role", **RENAMED), only_once=True),
    "add_role": Form(NAMED),
    "edit_role": Form(RENAMED, theirs={"permissions": ["audit.read"]}),
    "delete_role": Form(change=saving("edit_role", **RENAMED), only_once=True),
    "add_key": Form(NAMED),
    "key": Form(in_dialog=False),
    "revoke_key": Form(only_once=True),
    "settings": Form(RENAMED, in_dialog=False, theirs={"timezone": "Asia/Tokyo"}),
    "policy_new": Form({"name": "New", "actions": "refund.*"}, in_dialog=False, when_resent="draft was saved"),
    # The editor saves a whole draft, so any change by someone else is a clash. test_policies.py has that.
    "policy_edit": Form(RENAMED, in_dialog=False, when_resent="draft was saved"),
    "policy_publish": Form(in_dialog=False, change=edit_the_draft, only_once=True),
    "policy_discard": Form(change=edit_the_draft, only_once=True),
    "policy_restore": Form(change=edit_the_draft, only_once=True),
    "policy_delete": Form(change=edit_the_draft, only_once=True),
    "decision_approve": Form({"note": "Checked"}, only_once=True),
    "decision_reject": Form({"note": "Too much"}, only_once=True),
    "decision_resolve": Form({"outcome": "failure", "reason": "Checked"}, only_once=True),
    "add_webhook": Form({"url": "https://hooks.invalid/new"}),
    "webhook": Form(in_dialog=False),
    "edit_webhook": Form(RENAMED, theirs={"enabled": []}),
    "replace_webhook_secret": Form(change=saving("edit_webhook", **RENAMED)),
    "remove_webhook": Form(change=saving("edit_webhook", **RENAMED), only_once=True),
    "webhook_delivery": Form(),
    "add_alert_threshold": Form({"percent": "33"}),
    "remove_alert_threshold": Form(change=patching("/limits/{limit_id}", name="Renamed"), only_once=True),
    "add_alert_recipient": Form({"address": "finance@example.com"}),
    "alert_recipient": Form(in_dialog=False),
    "edit_alert_recipient": Form(RENAMED, theirs={"forecasts": []}),
    "remove_alert_recipient": Form(change=saving("edit_alert_recipient", **RENAMED), only_once=True),
    "alert_delivery": Form(),
}


@dataclass(frozen=True)
class AccountForm:
    """A form outside any workspace."""

    # Returns the test client whose session opens it, if any, and the values to type or a function that reads them
    # from the page.
    prepare: Callable
    # Where sending it leads.
    leads_to: str
    # Returns its URL, if that has arguments.
    link: Callable | None = None


EMAIL = f"someone.with.a.long.name@{WORD}.example.com"
NEW_PASSWORDS = {"password1": NEW_PASSWORD, "password2": NEW_PASSWORD}


def person(**fields):
    return member(WorkspaceFactory(slug="acme", name=LONG_NAME), email=EMAIL, **fields)


def invitation_link():
    access = operator(WorkspaceFactory(slug="acme", name=LONG_NAME))
    return invite(access, EMAIL, role_by_name(access, "Members"))[1]


def as_nobody(**typed):
    return lambda: (None, typed)


def signed_out(**typed):
    return lambda: person() and (None, typed)


def with_password(**typed):
    return lambda: (sign_in(person(is_superuser=True).email)[0], typed)


def without_password():
    someone = person()
    someone.set_unusable_password()
    someone.save()
    client = signed_in(someone)
    session = client.session
    session["signed_in_at"] = time.time()  # as if just now, through single sign-on
    session.save()
    return client, NEW_PASSWORDS


def with_second_factor():
    client = sign_in(person().email)[0]
    return client, {"code": turn_on_two_factor(client)[1][0]}


def halfway_signed_in():
    typed = with_second_factor()[1]
    return sign_in(EMAIL)[0], typed


def with_an_authenticator_app():
    def code(page):
        return {"code": pyotp.TOTP(page.locator("pre").text_content().replace(" ", "")).now()}

    return sign_in(person().email)[0], code


ACCOUNT_FORMS = {
    "first_admin": AccountForm(as_nobody(email=EMAIL, password=PASSWORD, name="Acme"), "/w/acme/", first_admin_link),
    "invitation": AccountForm(as_nobody(password=PASSWORD), "/w/acme/", invitation_link),
    "workspaces": AccountForm(with_password(name="Labs"), "/w/labs/"),
    "account_login": AccountForm(signed_out(login=EMAIL, password=PASSWORD), "/w/acme/"),
    "account_logout": AccountForm(with_password(), "/accounts/login/?next=/"),
    "account_reauthenticate": AccountForm(with_password(password=PASSWORD), "/w/acme/"),
    "account_change_password": AccountForm(with_password(oldpassword=PASSWORD, **NEW_PASSWORDS), "/accounts/"),
    "account_set_password": AccountForm(without_password, "/accounts/"),
    "account_reset_password": AccountForm(signed_out(email=EMAIL), "/accounts/password/reset/done/"),
    "account_reset_password_from_key": AccountForm(
        as_nobody(**NEW_PASSWORDS), "/w/acme/", lambda: set_password_link(person())
    ),
    "mfa_activate_totp": AccountForm(with_an_authenticator_app, "/accounts/two-factor/recovery-codes/"),
    "mfa_authenticate": AccountForm(halfway_signed_in, "/w/acme/"),
    "mfa_reauthenticate": AccountForm(with_second_factor, "/w/acme/"),
    "mfa_generate_recovery_codes": AccountForm(
        lambda: (with_second_factor()[0], {}), "/accounts/two-factor/recovery-codes/"
    ),
    "mfa_deactivate_totp": AccountForm(lambda: (with_second_factor()[0], {}), "/accounts/"),
}

# The other addresses outside a workspace.
WITHOUT_A_FORM = {
    *("home", "account", "mfa_index", "account_inactive", "mfa_view_recovery_codes", "sso_start", "sso_callback"),
    *("account_reset_password_done", "account_reset_password_from_key_done", "amount", "dollars"),
}
