import re
from html import unescape

import pytest
from django.template import engines
from django.utils.html import strip_tags
from hypothesis import given
from hypothesis import strategies as st

from apps.core import money
from apps.core.validation import LARGEST_AMOUNT
from apps.ui.amounts import compact, read_amount


@pytest.mark.parametrize(
    ("value", "texts"),
    [
        (20_000_000, ["20000000", "20,000,000", "20 000 000", "20\u202f000\u202f000", "20.000.000", "20'000'000"]),
        (20_000_000, ["20M", " 20 m ", "20,000k", "0.02b", "2,00,00,000", "20,000,000.00", "\uff12\uff10M"]),
        (1_500_000, ["1.5m", "1.50M", "1,500k"]),
        (500_000, ["500k", ".5m", "0.500m"]),
        (1500, ["1,500", "1500.0"]),
        (0, ["0", "0k"]),
        (LARGEST_AMOUNT, ["9,007,199,254,740,991"]),
    ],
)
def test_reads_what_people_type(value, texts):
    assert [read_amount(text) for text in texts] == [value] * len(texts)


@pytest.mark.parametrize(
    ("complaint", "texts"),
    [
        ("Does 1.500 mean 1,500 or 1.5\\?", ["1.500"]),
        ("Does 1,5 mean 1.5 or 15\\?", ["1,5"]),
        ("Does .* mean", ["1,5m", "1.500k", "20.000", "1,25M"]),
        ("not a whole number", ["1.5", "1.2345k"]),
        ("0 or more", ["-1"]),
        ("largest number", ["9007199254740992", "9999999999b"]),
        ("such as 20,000,000", ["", "m", "1e6", "20MB", "1,0000", "1 2", "1,000 000", "0,500", "1.000.5", "9" * 99]),
    ],
)
def test_asks_rather_than_guesses(complaint, texts):
    for text in texts:
        with pytest.raises(ValueError, match=complaint):
            read_amount(text)


@given(st.integers(0, LARGEST_AMOUNT), st.sampled_from(["", ",", " ", "_", "\xa0"]))
def test_any_grouping_gives_the_same_number(value, separator):
    assert read_amount(f"{value:,}".replace(",", separator)) == value


@pytest.mark.parametrize(
    ("option", "amounts", "shown"),
    [
        ("", ["1250.126", "0.456", "0.004", "0"], ["$1,250.13", "$0.46", "<$0.01", "$0.00"]),
        ("", ["0.04216", "0.005", "0.00001"], ["$0.0422", "$0.0050", "<$0.0001"]),
        ("", ["0.5", "0.25", None], ["$0.50", "$0.25", ""]),
        ("exact", ["15", "0.125"], ["$15.000", "$0.125"]),
    ],
)
def test_a_column_of_dollars_has_one_precision(option, amounts, shown):
    source = f'{{% table row in rows %}}{{% column "Cost" %}}{{% dollars row {option} %}}{{% endtable %}}'
    html = engines["django"].from_string(source).render({"rows": [each and money.parse(each) for each in amounts]})
    assert [unescape(strip_tags(cell)) for cell in re.findall('<th scope="row">(.*?)</th>', html)] == shown


def test_compact_figures():
    assert [compact(value) for value in (0, 600, 1200, 999_999, 20_000_000)] == ["0", "600", "1.2k", "1M", "20M"]


def test_a_limit_with_room_left_does_not_read_as_full(admin, api):
    limit = api.limit("250", "cost")
    api.report(api.start(), 2_499_960, model="unpriced")  # $249.996 at the fallback rate
    for page in ("/w/acme/limits/", f"/w/acme/limits/{limit['id']}/", "/admin/limits/limit/"):
        assert "$249.99" in admin.get(page).text
