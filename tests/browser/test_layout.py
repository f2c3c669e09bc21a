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
