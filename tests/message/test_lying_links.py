import pytest

from mailguard.message.evidence import evidence_of
from mailguard.message.parsed import ParsedMessage
from tests.support.deception import BANK, DOUBTFUL_LINKS, FALSE_LINKS, HONEST_LINKS, linked


def found(raw):
    return evidence_of(ParsedMessage(raw)).results.get("lying_links", [])


@pytest.mark.parametrize(
    ("mails", "signs"),
    [(FALSE_LINKS, ["false-link"]), (DOUBTFUL_LINKS, ["mismatched-link"]), (HONEST_LINKS, [])],
    ids=["false", "doubtful", "honest"],
)
def test_each_kind_of_link_gives_its_sign(mails, signs):
    given = {place: [result.outcome for result in found(raw)] for place, raw in enumerate(mails)}
    assert {place: names for place, names in given.items() if names != signs} == {}


def test_the_sentence_names_both_sites():
    [result] = found(linked(BANK, "https://www.google.com/url?q=https://thistle.example/b"))
    assert result.sentence == "A link shows www.bank.example, but leads to thistle.example."


def test_a_false_link_is_found_behind_many_honest_ones():
    honest = "".join(f'{BANK}/{number}</a> <a href="{BANK}/{number + 1}">' for number in range(200))
    raw = linked(f'{honest}more</a> <a href="https://thistle.example/b">{BANK}/pay', f"{BANK}/0")
    assert [result.outcome for result in found(raw)] == ["false-link"]


def test_a_sign_is_among_the_signals():
    assert "false-link" in evidence_of(ParsedMessage(FALSE_LINKS[0])).signals
