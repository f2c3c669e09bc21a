"""Long names and large figures fit."""

from tests.browser.layout import LAPTOP, PHONE, overflowing


def test_long_names_and_large_figures_fit(page, api):
    api.patch("/projects/core", name="Customer Success Engineering EMEA")
    limit = api.limit(25_000_000_000, subject="core", period="month")
    api.limit(100, "parallel", "core")
    api.report(api.start(), 20_000_000_000)
    for url in ("", "runs/", "limits/", f"limits/{limit['id']}/", "projects/core/limits/?include_parents=on"):
        assert page.goto(f"/w/acme/{url}").ok
        for size in (LAPTOP, PHONE):
            page.set_viewport_size(size)
            assert overflowing(page, "html, .stat, .slots .gauge, .limits-table .table") == [], url


def test_one_very_long_name_does_not_take_over_a_page(page, api):
    name, path = "Reconciliation_of_partner_invoices_" * 5, f"{'partner-' * 8}eu/{'invoice-' * 8}check"
    api.workflow(path, name=name)
    api.patch(f"/projects/{path.partition('/')[0]}", name=name)
    limit = api.limit(1000, subject=path)
    page.set_viewport_size(LAPTOP)

    page.goto("/w/acme/limits/")
    link = page.get_by_role("link", name=limit["name"], exact=True)
    assert link.get_attribute("title") == limit["name"]
    assert page.get_by_role("row").filter(has=link).bounding_box()["height"] < 120

    page.goto("/w/acme/usage/")
    assert len({each.bounding_box()["y"] for each in page.locator(".filter select").all()}) == 1

    page.goto("/admin/limits/limit/")
    status = page.locator("#result_list .field-state").bounding_box()
    assert status["x"] + status["width"] <= LAPTOP["width"]

    page.goto(f"/admin/limits/limit/{limit['id']}/change/")
    assert overflowing(page, "#main h1 > :has(~ a), #main h1 > :has(~ a) *") == []
