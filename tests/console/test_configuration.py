import re

from apps.projects.models import Project
from apps.workspaces.models import Grant, Membership, Role
from tests.api import Api
from tests.console.forms import submit
from tests.console.world import text_of
from tests.people import member


def test_projects_workflows_and_models(admin, api):
    assert submit(admin, "/w/acme/projects/-/new/", name="Café Team").url == "/w/acme/projects/cafe-team/"
    submit(admin, "/w/acme/projects/cafe-team/workflows/-/new/", name="Triage", supervisor="on")
    submit(admin, "/w/acme/projects/cafe-team/workflows/triage/settings/", slug="sort")
    submit(admin, "/w/acme/models/-/new/", name="Opus", patterns="opus-*\r\n\r\n a, b \r\n")
    assert api.get("/projects/cafe-team/workflows/sort")["supervisor"] is True
    assert api.get("/models/opus")["matches"] == ["opus-*", "a", "b"]


def test_a_services_refusal_is_beside_its_field(admin, api):
    response = submit(admin, "/w/acme/projects/-/new/", name="Kept as typed", slug="core")
    assert response.context["form"].errors == {"slug": ["Another project has the slug 'core'."]}
    assert 'value="Kept as typed"' in text_of(response)


def test_an_unmatched_name_becomes_a_model(admin, api):
    api.report(api.start(), 1, model="local[1m]")
    link = re.search(r'href="([^"]*new/\?name=[^"]*)"', text_of(admin.get("/w/acme/models/")))[1]
    submit(admin, link)
    assert admin.get("/w/acme/models/").context["unmatched"].items == []


def test_settings(admin, api):
    submit(admin, "/w/acme/settings/", timezone="Europe/Paris", on_check_failure="refuse")
    assert api.get("/workspace").items() >= {"timezone": "Europe/Paris", "on_check_failure": "refuse"}.items()
    assert api.results("/audit")[0].items() >= {"actor": "admin@example.com", "via": "page"}.items()


def test_a_key_is_shown_once_then_expires_or_is_revoked(admin, api, clock):
    def new_key(**fields):
        response = submit(admin, "/w/acme/security/keys/new/", name="CI", **fields)
        assert "no-store" in response["Cache-Control"]
        return Api(response.context["secret"])

    expiring, revoked = new_key(days="7"), new_key()
    assert expiring.start()["directive"] == revoked.start()["directive"] == "go"
    listing = admin.get("/w/acme/security/keys/")
    assert revoked.key not in text_of(listing)
    submit(admin, f"/w/acme/security/keys/{listing.context['rows'][0][0].pk}/revoke/")
    revoked.refused(401, "GET", "/runs")
    clock.shift(7 * 86400)
    expiring.refused(401, "GET", "/runs")


def test_grants_on_projects(admin, api, workspace):
    person = member(workspace, "Members")
    url, auditors = f"/w/acme/security/members/{person.memberships.get().pk}/", Role.objects.get(name="Auditors")
    none_chosen = submit(admin, url, role=auditors.pk, where="projects")
    assert none_chosen.context["form"].errors == {"projects": ["Choose at least one project."]}
    submit(admin, url, role=auditors.pk, where="projects", projects=Project.objects.get().pk)
    grant = Grant.objects.get(user=person, role=auditors)
    assert grant.project.slug == "core"
    submit(admin, f"/w/acme/security/grants/{grant.pk}/revoke/")
    assert [each.role.name for each in person.grants.all()] == ["Members"]


def test_the_last_admin_stays(admin):
    response = submit(admin, f"/w/acme/security/members/{Membership.objects.get().pk}/remove/")
    assert (response.status_code, Membership.objects.count()) == (409, 1)
    assert "keeps at least one admin" in text_of(response)


def test_a_built_in_role_keeps_its_name(admin):
    role = Role.objects.get(name="Members")
    submit(admin, f"/w/acme/security/roles/{role.pk}/", name="Other", permissions=["usageLimit.read"])
    role.refresh_from_db()
    assert (role.name, role.permissions) == ("Members", ["usageLimit.read"])
