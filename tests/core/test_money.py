import pytest
from hypothesis import given
from hypothesis import strategies as st

from apps.core import money
from apps.ui.money import as_typed, read_money

amounts = st.integers(0, money.LARGEST_COST) | st.integers(0, 10**6).map(lambda mills: mills * 10**6)


@given(amounts)
def test_what_is_written_reads_back_exactly(amount):
    assert money.parse(money.as_decimal(amount)) == read_money(as_typed(amount)) == amount


@pytest.mark.parametrize(
    ("amount", "shown"),
    [
        ("0", "$0.00"),
        ("0.000000001", "$0.000000001"),
        ("0.00001529", "$0.0000153"),
        ("0.5", "$0.50"),
        ("0.9996", "$1.00"),
        ("12.344999", "$12.34"),
        ("12.345", "$12.35"),
        ("249.999999", "$250.00"),
        ("1250", "$1,250.00"),
    ],
)
def test_an_amount_is_rounded_and_never_shows_as_nothing(amount, shown):
    assert money.show(money.parse(amount)) == shown


@pytest.mark.parametrize(
    ("used", "maximum", "shown"),
    [
        ("249.996", "250", "$249.99"),
        ("250", "250", "$250.00"),
        ("250.004", "250", "$250.00"),
        ("12.349", "250", "$12.35"),
        ("0.004", "250", "<$0.01"),
        ("10.004", "10.004", "$10.004"),
        ("0.04999", "0.05", "$0.0499"),
        ("0", "0", "$0.00"),
    ],
)
def test_what_a_limit_has_used_is_rounded(used, maximum, shown):
    assert money.show_against(money.parse(used), money.parse(maximum)) == shown


@given(amounts, st.integers(-(10**7), 10**7))
def test_a_limit_reads_as_full_only_if_it_is(maximum, difference):
    used = max(maximum + difference, 0)
    shown = money.show_against(used, maximum)
    read = 0 if shown.startswith("<") else money.parse(shown[1:].replace(",", ""), 2**63)
    assert (read >= maximum) == (used >= maximum)


@pytest.mark.parametrize(
    "text", ["1250.5", "$1,250.50", " 1 250.50 USD ", "US$1250.500", "1'250.50", "1\u202f250.50 $"]
)
def test_dollars_as_people_type_them(text):
    assert money.as_decimal(read_money(text)) == "1250.50"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1.500", "Does 1.500 mean 1,500 or 1.5000"),
        ("1.250,50", "as in 1250.50"),
        ("-5", "0 or more"),
        ("€5", "US dollars"),
        ("2k.5", "US dollars"),
        ("5" + " " * 200 + "0", "US dollars"),
        ("0.0000000001", "9 decimal places"),
        ("2b", "The most allowed is"),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        read_money(text)


def test_thousands_and_cents_in_short():
    assert [money.as_decimal(read_money(text)) for text in ("$1.5k", "2M", ".5")] == ["1500.00", "2000000.00", "0.50"]
