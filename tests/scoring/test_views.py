"""The blend of views, on a site with enough lessons to expect familiarity."""

import random

import pytest

from mailguard.core.envelope import Envelope
from mailguard.filter.checks.check import Mail
from mailguard.scoring.scores import log_odds_of
from tests.support.command import mailguard
from tests.support.mail import VOCABULARY, message, sample
from tests.support.site import Site

HTML = "Content-Type: text/html\n"
TRADE = [f"trade{number}" for number in range(400)]


def words(vocabulary, count, seed=0):
    return " ".join(random.Random(seed).choices(vocabulary, k=count))


def spam_words(count, seed=0):
    return words(VOCABULARY["spam"].split(), count, seed)


def page(text):
    return f"<html><body><table><tr><td><font face=arial><b>{text}</b></font></td></tr></table></body></html>"


def pitch(number):
    """Each campaign has words of its own, and is sent five times."""
    own = " ".join(f"brand{number // 5}x{at}" for at in range(12))
    return f"{spam_words(20, number)} {own} {spam_words(20, -number)}"


FOREIGN = message("prize " + " ".join(f"kelime{number}" for number in range(40)), "Fatura")
NEWSLETTER = message(page("roses and bulbs for you before the frost"), "Garden", HTML)
NOTICE = message(
    page("Your order has shipped. Click to track it, and claim a free bonus offer with your next order"),
    "Your order",
    HTML,
)
PADDED = message(f"{words(TRADE, 600)}\n{pitch(7)} again")
CASES = {
    "clear ham": sample("ham", 900) + words(TRADE, 50).encode(),
    "spam": message(pitch(7) + " again today"),
    "lesson": message(pitch(8)),
    "mixed": message(f"{words(TRADE, 45)} {spam_words(200)}"),
    "foreign": FOREIGN,
    "newsletter": NEWSLETTER,
    "notice": NOTICE,
    "padded": PADDED,
    "no body": b"From: sender@example.org\r\n\r\n",
    "one word": message("prize", ""),
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("views"))
    spam = [message(page(pitch(n)), headers=HTML) if n % 2 else message(pitch(n)) for n in range(200)]
    ham = [sample("ham", n) + words(TRADE, 40, n).encode() for n in range(200)]
    site.teach(*[("spam", raw) for raw in spam], *[("ham", raw) for raw in ham])
    return site


@pytest.mark.parametrize("name", ["foreign", "newsletter", "notice"])
def test_unfamiliar_mail_is_not_spam_until_it_is_taught(site, name):
    before = site.judge(raw := CASES[name])
    assert before.verdict != "spam"
    for label in ("spam", "ham"):
        site.teach((label, raw))
        assert site.judge(raw).verdict == label
        site.forget(raw)
        assert site.judge(raw) == before


def test_explain_says_why(site):
    text = mailguard("explain", "--config", site.file, "-", stdin=NOTICE).stdout.decode()
    assert "Rule unfamiliar" in text and "(kept near the cutoff)" in text


def test_more_of_a_known_campaign_is_spam(site):
    decision = site.judge(CASES["spam"])
    assert (decision.verdict, decision.rule) == ("spam", "score")


def test_padded_spam_is_marked_but_not_surely_enough_to_refuse(site):
    decision = site.judge(PADDED)
    assert (decision.verdict, decision.rule) == ("spam", "padding") and decision.score < 0.99


def test_a_reply_that_quotes_spam_is_not_taken_for_padding(site):
    assert site.judge(b"In-Reply-To: <1@example.test>\r\n" + PADDED).verdict == "ham"


@pytest.mark.parametrize("name", CASES)
def test_the_parts_add_up_to_the_score(site, name):
    result = site.result(CASES[name])
    parts = result.evidence.opinion.parts()
    weights = [part.weight for part in (*result.evidence.clues(), *parts.terms)]
    assert parts.start + sum(weights) + sum(parts.signals.values()) == pytest.approx(
        log_odds_of(result.overall.score), abs=1e-3
    )


def test_a_message_is_judged_the_same_in_any_company(site):
    together = site.engine.judge_together([Mail(Envelope(), raw) for raw in CASES.values()])
    assert [result.overall for result in together] == list(map(site.judge, CASES.values()))
