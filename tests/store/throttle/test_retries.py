"""A sender that has retried is not greylisted again."""

from ipaddress import ip_address

import pytest

from mailguard.store.throttle.greylist import attempt_names, note_attempt, related_names
from mailguard.store.throttle.table import MINUTE, RETRIED, open_throttle

CROWD = [f"user{number:03}@example.test" for number in range(1000)]
BULK = {"spf": "bounce.esp.example", "sender": "a1b2@bounce.esp.example"}
RELEASED_NAMES = ["8c446801ced694a81e0c", "fb26a01697827f4fb28d"]
"""What an earlier release noted for BULK: by its network, and by its domain."""


@pytest.fixture
def table(new_site, tmp_path):
    with open_throttle(new_site(tmp_path).config) as table, table.writing():
        yield table


def attempt(table, ip="192.0.2.1", spf="", sender="kim@example.org", to=("ann@example.test",), signers=()):
    """Each comes ten minutes after the last."""
    table.now += 10 * MINUTE
    facts = ip_address(ip), spf, sender, to, signers
    return note_attempt(table, attempt_names(*facts), 300, related_names(*facts))


def test_any_host_of_a_pool_may_retry(table):
    assert attempt(table, "192.0.2.1", "eu1.out.cloud.example", "") == "new"
    assert attempt(table, "203.0.113.1", "eu2.out.other.example", "") == "new"
    assert attempt(table, "198.51.100.1", "eu2.out.cloud.example", "") == "retried"
    assert [attempt(table, ip, signers=["example.org"]) for ip in ("192.0.2.1", "2001:db8::1")] == [
        "new",
        "retried",
    ]


def test_a_proven_domain_may_have_a_bounce_address_for_each_message(table):
    assert [attempt(table, **BULK), attempt(table, **BULK)] == ["new", "retried"]
    for local in ("c3d4", "list-ann=example.test", "qwertzuiopasdfghjklyxcv"):
        assert attempt(table, spf="b2.esp.example", sender=f"{local}@b2.esp.example") == "retried"
    assert attempt(table, sender="e5f6@bounce.esp.example") == "new"
    assert attempt(table, **BULK, to=["bob@example.test"]) == "new"


@pytest.mark.parametrize(("first", "second"), [(CROWD, CROWD), (CROWD, CROWD[20:22]), (CROWD[-1:], CROWD)])
def test_every_recipient_of_many_is_remembered_in_a_few_rows(table, first, second):
    assert [attempt(table, **BULK, to=first), attempt(table, **BULK, to=second)] == ["new", "retried"]
    assert attempt(table, **BULK, to=CROWD[500:501]) == "retried"
    assert len(table.totals(RETRIED)) < 10


def test_a_recipient_who_joined_a_known_one_is_known(table):
    standings = [attempt(table, to=to) for to in (CROWD[:1], CROWD[:1], CROWD[:2], CROWD[1:2])]
    assert standings == ["new", "retried", "retried", "retried"]


@pytest.mark.parametrize("name", RELEASED_NAMES)
def test_what_an_earlier_release_noted_still_counts(table, name):
    table.add(RETRIED, [name])
    assert attempt(table, **BULK) == "retried"
