from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.db import connection

from apps.audit.chain import digest_of
from apps.audit.models import AuditEntry, ChainHead

LAST = 12


def entries(**filters):
    return AuditEntry.objects.filter(**filters).order_by("number")


def verify(*options):
    output = StringIO()
    call_command("audit", "verify", *options, stdout=output)
    return output.getvalue()


def complaint(*options):
    with pytest.raises(CommandError) as raised:
        verify(*options)
    return str(raised.value).removeprefix("The audit trail is broken.\n")


@pytest.fixture
def head(api):
    """As the command prints it, once the trail has LAST entries."""
    while entries().count() < LAST:
        api.patch("/workspace", name=f"Ünïcode “name” 🙂 {entries().count()}")
    return verify().splitlines()[0]


def rehash(*, move_head):
    digest = ""
    for entry in entries():
        entry.digest = digest = digest_of(entry, digest)
        entry.save()
    if move_head:
        ChainHead.objects.update(number=entry.number, digest=digest)


def forge(number):
    entry = entries().last()
    entry.pk, entry.number = None, number
    entry.digest = digest_of(entry, entry.digest)
    entry.save()


@pytest.mark.parametrize(
    ("tamper", "found"),
    [
        (lambda: entries(number=3).update(actor="someone"), "entry 3 was altered"),
        (lambda: entries(number=4).update(after={"name": "x"}), "entry 4 was altered"),
        (lambda: entries(number=LAST).update(at="2020-01-01T00:00Z"), f"entry {LAST} was altered"),
        (lambda: entries(number=1).delete(), "entry 1 is missing"),
        (lambda: entries(number=5).delete(), "entry 5 is missing"),
        (lambda: entries(number=LAST).delete(), f"entry {LAST} is missing"),
        (lambda: entries(number__gte=7).delete(), "entry 7 is missing"),
        (lambda: (entries().delete(), ChainHead.objects.all().delete()), "entry 1 is missing"),
        (lambda: ChainHead.objects.all().delete(), "the record of the chain's head is missing"),
        (lambda: forge(0), "entry 0 is no part of the chain"),
        (lambda: forge(LAST + 1), f"entry {LAST + 1} was added after the chain's recorded head"),
        (
            lambda: (entries(number=9).update(actor="someone"), rehash(move_head=False)),
            f"one of entries 1 to {LAST} was altered, and the chain re-hashed",
        ),
    ],
)
def test_the_first_break_is_named(head, tamper, found):
    tamper()
    assert complaint().startswith(f"acme: {found}")


@pytest.mark.sqlite
def test_a_time_that_is_no_time_is_an_alteration(head):
    connection.cursor().execute("UPDATE audit_auditentry SET at = 'never' WHERE number = 2")
    assert complaint() == "acme: entry 2 was altered"


def test_a_chain_that_has_grown_still_passes_through_its_earlier_head(api, head):
    api.limit(10)
    assert verify("--head", head).startswith(f"acme:{LAST + 1}:")


def test_a_wholly_rehashed_chain_shows_against_earlier_heads(api, head):
    api.limit(10)
    api.limit(10, period="week")
    later = verify().splitlines()[0]
    entries(number=LAST + 1).update(actor="someone")
    rehash(move_head=True)
    assert "whole" in verify("--head", head)
    assert complaint("--head", later, "--head", head) == (
        f"acme: one of entries {LAST + 1} to {LAST + 2} was altered, and the chain re-hashed"
    )


def test_a_chain_cut_short_with_its_head_shows_against_an_earlier_head(head):
    entries(number__gte=LAST - 1).delete()
    rehash(move_head=True)
    assert complaint("--head", head) == f"acme: entry {LAST - 1} is missing"


def test_a_head_names_a_workspace_that_must_still_be_there(head):
    assert complaint("--head", head.replace("acme", "gone")) == "gone: there is no such workspace"
    assert "WORKSPACE:NUMBER:DIGEST" in complaint("--head", head[:-1])
