"""When sign-ups are a flood, when it ends, and how little of it is kept."""

import time

import pytest

from mailguard.store.throttle.floods import erase_person, note_sign_up, waiting_notices
from mailguard.store.throttle.table import DAY, FLOOD_NOTICE, HOUR, KINDS, MINUTE, open_throttle
from tests.support.site import Site

START = 1_800_000_000


@pytest.fixture
def table(tmp_path):
    with open_throttle(Site(tmp_path).config) as table:
        yield table


@pytest.fixture
def passed(table, monkeypatch):
    """How many are unmarked of the sign-ups that come at these times, by default each from a new domain."""

    def passed(moments, person="ann", domain=None, tells=True):
        count = 0
        for moment in moments:
            monkeypatch.setattr(time, "time", lambda: START + moment / 1000)  # noqa: B023
            with table.writing():
                count += not note_sign_up(table, person, "", domain or f"{moment}.example", tells)
        return count

    return passed


def told(table):
    with table.writing():
        notices = waiting_notices(table)
        table.remove(FLOOD_NOTICE, [notice.name for notice in notices])
    return len(notices)


@pytest.mark.parametrize(("gap", "unmarked"), [(1, 12), (4 * MINUTE, 12), (HOUR, 20), (4 * HOUR, 40)])
def test_a_flood_is_caught_at_any_pace_and_told_once(table, passed, gap, unmarked):
    assert passed(range(0, 41 * gap, gap)) == unmarked
    assert told(table) == 2
    assert passed(range(41 * gap, 120 * gap, gap)) == 0
    assert told(table) == 0


def test_a_flood_ends_by_itself_and_is_soon_caught_again(table, passed):
    assert passed(range(90)) == 12
    assert told(table) == 2
    assert passed([13 * HOUR, 2 * DAY]) == 2
    assert passed(range(3 * DAY, 3 * DAY + 20)) == 2
    assert told(table) == 0
    assert passed(range(11 * DAY, 11 * DAY + 20)) == 12
    assert told(table) == 2


def test_a_busy_first_week_and_one_busy_domain_are_no_floods(passed):
    week = [day * DAY + number for day in range(0, 7, 2) for number in range(10)]
    assert passed(week) == len(week)
    assert passed(range(50), "bob", "one.example") == 50


def test_a_flood_that_was_only_observed_is_told_once_it_is_marked(table, passed):
    assert (passed(range(20), tells=False), told(table)) == (12, 0)
    assert (passed([21]), told(table)) == (0, 2)


def test_the_postmaster_is_not_flooded_in_turn(table, passed):
    for person in range(25):
        passed(range(13), f"user{person}")
    assert told(table) == 25 + 20


def test_a_flood_takes_few_rows_and_erasure_takes_only_its_own(table, passed):
    def names():
        with table.reading():
            return sum(len(table.totals(kind)) for kind in KINDS)

    passed(range(3), "bob")
    passed(range(300))
    assert names() == 3 + 41 + 5
    with table.writing():
        erase_person(table, "ann")
    assert names() == 3 + 1
