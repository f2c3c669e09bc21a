"""Walks every registered admin and each of its views, so that a new one is covered without being named here."""

import re

import pytest
from django.apps import apps
from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.core import checks
from django.test import Client
from django.urls import reverse
from simple_history.models import HistoricalChanges

from apps.audit.models import AuditEntry
from apps.runs.models import Payload, Run
from apps.workspaces.models import ApiKey, Grant, User
from apps.workspaces.permissions import Permission
from apps.workspaces.services.members import add_member
from tests.factories import PASSWORD, UserFactory, operator
from tests.people import member, signed_in
from tests.ui.admin_site.sample import furnish_fully, furnish_project, registered, url

NOT_REGISTERED = {
    "auth.Group": "unused: roles are per workspace",
    "auth.Permission": "fixed by the code",
    "contenttypes.ContentType": "fixed by the code",
    "guardian.UserObjectPermission": "unused: workspaces and projects have tables of their own",
    "guardian.GroupObjectPermission": "unused, like groups",
    "sessions.Session": "whoever reads a session's key is signed in as its person",
    "account.EmailAddress": "whoever adds an address to an account can take it over",
    "account.EmailConfirmation": "unused",
    "socialaccount.SocialApp": "single sign-on is set up by RUNCAP_ variables",
    "socialaccount.SocialToken": "unused: the provider's tokens are not kept",
    "runs.BacklogCursor": "exists for moments, and says nothing that the lock does not",
    "usage.DailyUsage": "sums of the ledger, under a composite key, which the admin cannot show",
    "usage.ModelNameUsage": "the same",
    "usage.BlockUsage": "the same",
    "usage.ModelUse": "the same",
    "usage.SilentRun": "only an index to the runs",
    "limits.Refusal": "shown as its limit's status",
    "limits.OvershootBackfill": "only a job's note of what is left to do",
    "runs.PendingClockStep": "the same",
    "ui.Submission": "only keeps a form from being acted on twice",
    "retention.Progress": "how far retention has got",
    "retention.Straggler": "the same",
}


def all_rows():
    return {model: set(model._default_manager.values_list("pk", flat=True)) for model in registered()}


def made_by(make):
    """What `make` returns, and the rows that it added."""
    before = all_rows()
    result = make()
    return result, {model: pks - before[model] for model, pks in all_rows().items()}


def row_urls(model, pk, user_id):
    for pattern in registered()[model].get_urls():
        names = pattern.pattern.regex.groupindex
        if names and pattern.name:
            yield reverse(f"admin:{pattern.name}", args=[user_id if name == "user_id" else pk for name in names])


def everything_shown(client, term=""):
    """The text of each page that a person reaches without knowing an id."""
    addresses = [reverse("admin:index"), reverse("admin:search") + "?s=a&extended"]
    for model in registered():
        addresses += [url(model), url(model, "add"), reverse("admin:app_list", args=[model._meta.app_label])]
        addresses += [url(model) + f"?q={term}"] if term else []
        addresses += [
            reverse("admin:autocomplete")
            + f"?app_label={model._meta.app_label}&model_name={model._meta.model_name}&field_name={field.name}"
            for field in model._meta.fields
            if field.is_relation
        ]
    for address in dict.fromkeys(addresses):
        response = client.get(address)
        assert response.status_code in (200, 302, 403, 404), address
        yield address, response.text


def assert_out_of_reach(client, rows, user_id):
    trail = AuditEntry.objects.count()
    for model, pks in rows.items():
        for pk in sorted(pks)[-2:]:
            for address in row_urls(model, pk, user_id):
                assert client.get(address).status_code in (403, 404), address
                assert client.post(address, {"post": "yes", "name": "taken"}).status_code in (403, 404), address
        for action in ("delete_selected", *(registered()[model].actions or ())):
            client.post(url(model), {"action": action, "post": "yes", "_selected_action": list(pks)})
    assert AuditEntry.objects.count() == trail
    assert all(pks <= all_pks for pks, all_pks in zip(rows.values(), all_rows().values(), strict=True))


@pytest.mark.sqlite
def test_every_model_is_registered_or_has_its_reason():
    # History records are shown as each row's History.
    models = {model for model in apps.get_models() if not issubclass(model, HistoricalChanges)}
    assert {model._meta.label for model in models - registered().keys()} == NOT_REGISTERED.keys()
    assert admin.site.check(None) == []
    assert checks.run_checks(tags=["admin", "urls"]) == []


@pytest.mark.sqlite
def test_another_workspace_is_neither_shown_nor_changed(ours):
    theirs, rows = made_by(lambda: furnish_fully("foreign"))
    assert {model._meta.label for model, pks in rows.items() if not pks} <= {
        "admin.LogEntry",
        "accounts.UnprovenAddress",
        "runs.LastSweep",
        "mfa.Authenticator",
        "socialaccount.SocialAccount",
    }
    client = signed_in(ours.admin)

    for address, text in everything_shown(client):
        assert "foreign" not in text.lower(), address
    for model in registered():
        for query in ("workspace=foreign", "q=foreign", "q=foreign-run", f"project__id__exact={theirs.project.pk}"):
            response = client.get(f"{url(model)}?{query}")
            if response.status_code == 200:
                assert not rows[model] & {row.pk for row in response.context["cl"].result_list}, (model, query)
    assert_out_of_reach(client, rows, theirs.admin.pk)
    for place in (ours.workspace, ours.project):
        assert client.get(url(type(place), "permissions_manage_user", place.pk, theirs.admin.pk)).status_code == 404


@pytest.mark.sqlite
def test_being_an_admin_in_one_workspace_gives_nothing_in_another(ours):
    theirs, rows = made_by(lambda: furnish_fully("foreign"))
    add_member(operator(theirs.workspace), ours.admin.email)
    client = signed_in(ours.admin)
    del rows[type(theirs.workspace)]  # any member may see its settings

    assert_out_of_reach(client, {model: rows.get(model, set()) for model in registered()}, theirs.admin.pk)
    assert client.post(url(type(theirs.workspace), "change", theirs.workspace.pk)).status_code == 403


@pytest.mark.sqlite
def test_a_role_on_one_project_shows_no_other_project(ours):
    lead = member(ours.workspace, permissions=Permission.values, projects=[ours.project])
    _, rows = made_by(lambda: furnish_project(ours.api, ours.workspace, "foreign", "foreign"))
    client = signed_in(lead)

    for address, text in everything_shown(client):
        assert "foreign" not in text.lower(), address
    assert_out_of_reach(client, rows, lead.pk)
    assert "ours-run" in client.get(url(Run)).text


def test_every_page_of_every_row_opens_and_keeps_markup_as_text(db, clock):
    sample, rows = made_by(lambda: furnish_fully("ours", "<xmp>'\"&"))
    client = signed_in(UserFactory(is_superuser=True))
    digests = list(ApiKey.objects.values_list("digest", flat=True))

    pages = list(everything_shown(client, "ours"))
    for model, pks in rows.items():
        for pk in sorted(pks)[-2:]:
            assert client.get(url(model, "change", pk)).status_code == 200
            pages += [(address, client.get(address).text) for address in row_urls(model, pk, sample.admin.pk)]
    saved = client.post(url(type(sample.project), "change", sample.project.pk), {"name": "<xmp>", "slug": "ours"})
    pages.append(("the message", client.get(saved.url).text))
    for address, text in pages:
        assert "autocomplete" in address or "<xmp>" not in text, address
        assert not any(secret in text for secret in [*digests, sample.admin.password]), address


def test_nobody_who_is_not_signed_in_gets_anything(ours):
    rows = all_rows()
    for model in registered():
        for address in [url(model), url(model, "add"), *row_urls(model, min(rows[model], default=1), 1)]:
            assert Client().get(address).url.startswith("/admin/login/")
    assert Client().get("/admin/runs/run/", follow=True).redirect_chain[-1][0] == (
        reverse("account_login") + "?next=/admin/runs/run/"
    )


def test_signing_in_and_out_are_the_sites_own(ours):
    client = Client()
    client.post("/admin/login/", {"username": ours.admin.email, "password": PASSWORD})
    assert "_auth_user_id" not in client.session

    client = signed_in(ours.admin)
    assert client.get("/admin/password_change/").url == reverse("account_change_password")
    client.post("/admin/logout/", follow=True)
    assert "_auth_user_id" not in client.session


def test_payloads_are_only_for_those_who_may_see_them(ours):
    run = Run.objects.get(external_id="ours-run")
    reader, manager = (
        signed_in(member(ours.workspace, permissions=["run.read", *more], projects=[ours.project]))
        for more in ([], ["run.manage"])
    )
    assert "ours payload" not in reader.get(url(Run, "change", run.pk)).text
    assert reader.get(url(Payload, "change", run.pk)).status_code == 403
    assert "ours payload" in manager.get(url(Run, "change", run.pk)).text
    assert "ours payload" in manager.get(url(Payload, "change", run.pk)).text


@pytest.mark.parametrize(
    ("model", "query"),
    [(ApiKey, "digest__startswith=a"), (User, "password__gt=m"), (User, "is_superuser=1"), (Grant, "q=%00")],
)
def test_a_list_is_filtered_only_by_its_own_filters(ours, model, query):
    assert signed_in(ours.admin).get(f"{url(model)}?{query}").status_code == 400


def test_the_operator_sees_every_workspace_and_others_no_installation_pages(ours, theirs):
    text = signed_in(UserFactory(is_superuser=True)).get(url(type(ours.project))).text
    assert re.findall("(ours|foreign) project", text) == ["foreign", "ours"]
    assert signed_in(ours.admin).get(url(LogEntry)).status_code == 403
