import pytest

from mailguard.core.verdict import Outcome
from mailguard.filter.checks.check import Mail
from mailguard.records.history.database import Query, open_history
from mailguard.records.history.recording import rows_for, write_rows
from mailguard.records.history.trends import trends
from mailguard.services.lessons import take_back, teach
from tests.support.actors import admin
from tests.support.envelopes import envelope_of
from tests.support.mail import message, sample
from tests.support.site import Site, record_of

ANN = "ann@example.test"


def found(site, *text, **query):
    with open_history(site.config) as history:
        return history.search(Query(*text, **query))


def record(site, raw, reply="250 OK", **statuses):
    """With a status for ann, bob or both."""
    recipients = tuple(f"{name}@example.test" for name in statuses)
    result = site.engine.judge(mail := Mail(envelope_of("lmtp", recipients=recipients), raw))
    outcomes = [Outcome(status, reply) for status in statuses.values()]
    entry = record_of(mail, result, outcomes)
    write_rows(site.config, [rows_for(entry, "mx", site.config.people)])


def totals(site, name):
    with open_history(site.config) as history:
        return {
            key: sum(days)
            for key, days in getattr(trends(site.config, history, 2), name).items()
            if any(days)
        }


def test_copies_are_asked_about_once_and_follow_the_store(tmp_path, new_site):
    site, raw = new_site(tmp_path), message("one")
    first, second = site.record(raw, raw, recipients=(ANN,))
    [waiting] = found(site, undecided=True)
    assert found(site, undecided=True, before=waiting.id) == []

    def state():
        return [entry.taught for entry in found(site)], len(found(site, undecided=True))

    site.teach(("ham", raw), presumed=True)
    assert state() == (["", ""], 1)
    teach(admin(site.config, "console"), [first], "spam", "")
    teach(admin(site.config, "console"), [second], "ham", "")
    assert state() == (["ham", "ham"], 0)
    site.teach(("spam", raw))
    assert state() == (["spam", "spam"], 0)
    site.forget(raw)
    assert state() == (["", ""], 1)
    site.teach(("ham", raw), user=ANN)
    assert [(one.user, one.label) for one in found(site)[0].lessons] == [(ANN, "ham")]


def test_taking_back_restores_the_earlier_lesson(tmp_path):
    site, raw = Site(tmp_path).trained(3), message("one")
    [mail_id] = site.record(raw)
    site.teach(("ham", raw), presumed=True, teacher="mailbox", category="bills")
    [earlier] = found(site)[0].lessons
    teach(admin(site.config, "console"), [mail_id], "spam", "")
    take_back(admin(site.config), mail_id, "", earlier)
    [now] = found(site)[0].lessons
    assert (now.label, now.presumed, now.teacher, now.category) == ("ham", True, "mailbox", "bills")
    assert site.counts()[:2] == (3, 4)


def test_a_correction_is_plotted_whatever_other_copies_and_lessons_say(tmp_path):
    site, raw = Site(tmp_path), sample("spam", 600)
    site.record(raw)
    site.trained().record(raw, raw)
    site.teach(("ham", raw), user=ANN)
    site.teach(("spam", raw))
    assert totals(site, "corrections") == {"ham": 1}


def test_retries_count_once(tmp_path, new_site):
    site = new_site(tmp_path)
    for status in ("deferred", "deferred", "delivered"):
        record(site, message("one"), ann=status)
    record(site, message("two"), ann="delivered", bob="deferred")
    record(site, message("two"), bob="delivered")
    record(site, message("still trying"), ann="deferred")
    assert totals(site, "volume") == {"untrained": 3}


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("search"))
    headers = (
        'Cc: "Doe, Jo" <list@lists.test>\nReceived: from a by b with ESMTP id 4Xq7Zt1; Fri, 1 Jan 2027\n'
    )
    record(
        site,
        message(subject="It’s a “deal” – don't ＷＡＩＴ", headers=headers),
        "250 queued as 9F3AB12C",
        ann="delivered",
    )
    record(site, message().replace(b"reader@", b"other@"), "250 queued as 77777777", bob="delivered")
    return site


@pytest.mark.parametrize(
    "text",
    [
        '"It\'s a "deal" - don’t wait"',
        "“It’s a deal”",
        '"Doe, Jo" <list@lists.test>,',
        "Jo<LIST@lists.test>",
        "reader@example.test",
        "mailto:ann@example.test",
        "to=<ann@example.test>,",
        "9F3AB12C:",
        "4Xq7Zt1",
    ],
)
def test_search_takes_what_people_paste(searched, text):
    assert [entry.recipients for entry in found(searched, text)] == [[ANN]]


@pytest.mark.parametrize("text", ["queued", "it_s", "<>", '"absent words"'])
def test_search_finds_no_more_than_that(searched, text):
    assert found(searched, text) == []
