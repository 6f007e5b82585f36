"""Judging a campaign that forges a known sender's mail."""

import time

import pytest

from mailguard.filter.checks.check import Mail
from mailguard.records.history import recording
from mailguard.records.history.campaigns import campaign_of
from mailguard.records.history.database import open_history
from mailguard.records.history.regulars import count_regulars
from mailguard.services import campaigns, history
from tests.support.actors import admin
from tests.support.campaigns import NEWS, letter, prose
from tests.support.envelopes import envelope_of
from tests.support.site import record_of

TOWN, HOME = "news@town.example", "192.0.2.1"


def test_the_real_thing_is_neither_taught_as_spam_nor_open_to_recall(new_site, tmp_path):
    site = new_site(tmp_path)
    for days in (12, 6, 2):
        mail = Mail(envelope_of("smtp", client=HOME), letter(prose(days), TOWN))
        record = record_of(mail, site.engine.judge(mail))
        record.seen_at -= days * 86400
        recording.write_rows(site.config, [recording.rows_for(record, "mx", site.config.people)])
    site.state.mkdir(exist_ok=True)
    count_regulars(site.config, time.time())
    [real] = site.record(letter(f"Dear Ann,\n\n{NEWS}", TOWN), client=HOME)
    forged = site.record(*(letter(f"Dear {n},\n\n{NEWS}", TOWN) for n in range(2)), client="198.51.100.1")
    with open_history(site.config) as opened:
        assert [copy.id for copy in campaign_of(opened, forged[0]).copies if copy.is_spared] == [real]
    done = campaigns.judge(actor := admin(site.config), real, "spam")
    assert done.sentences[0] == "Learned 2 of 3 copies as spam."
    assert [history.explain(actor, mail_id)[0].taught for mail_id in (real, *forged)] == ["", "spam", "spam"]


@pytest.mark.parametrize("rule, copies", [("score", 3), ("notice", 1)])
def test_our_own_digests_are_no_campaign(new_site, tmp_path, rule, copies):
    site = new_site(tmp_path)
    first, *_ = site.record(*(letter(f"Dear {n},\n\n{NEWS}", TOWN) for n in range(3)))
    with open_history(site.config) as opened:
        with opened.database.writing():
            opened.database.query("UPDATE verdicts SET rule = ? WHERE id != ?", [rule, first])
        assert len(campaign_of(opened, first).copies) == copies
