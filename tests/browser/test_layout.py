"""Long names and large figures fit."""

import pytest

OVERFLOWING = """selector => [...document.querySelectorAll(selector)]
    .filter(element => element.scrollWidth > element.clientWidth).map(element => element.innerText)"""


@pytest.mark.parametrize("width", [1280, 390])
def test_long_names_and_large_figures_fit(page, api, width):
    api.patch("/projects/core", name="Customer Success Engineering EMEA")
    limit = api.limit(25_000_000_000, subject="core", period="month")
    api.limit(100, "parallel", "core")
    api.report(api.start(), 20_000_000_000)
    page.set_viewport_size({"width": width, "height": 800})
    for url in ("", "runs/", f"limits/{limit['id']}/", "projects/core/limits/?include_parents=on"):
        assert page.goto(f"/w/acme/{url}").ok
        assert page.evaluate(OVERFLOWING, "html, .stat, .slots .gauge, .limits-table .table") == [], url
