import pytest

from mailguard.message.features.passages import passages_of
from mailguard.message.headers.subject import without_tag
from mailguard.message.parsed import ParsedMessage
from tests.support.mail import message


def words(subject):
    passages = passages_of(ParsedMessage(message(subject=subject), "Müll:"))
    return [(place, text.split()) for place, text in passages]


@pytest.mark.parametrize(
    "tag",
    [
        *(
            "[SUSPECTED SPAM]",
            "***SPAM***",
            "[EXTERNAL]",
            "{Spam?}",
            "[Possible Spam]",
            "[SPAM 7.3]",
            "[EXT]",
        ),
        *(
            "*****SPAM(5.2)*****",
            "[External Sender]:",
            "EXTERNAL:",
            "(Junk)",
            "<EXTERN>",
            "【外部】",
            "[СПАМ]",
        ),
        *("[EXTERNAL] [SPAM]", "[CAUTION: External Email]", "SPAM-LOW:", "Müll:", "[EXTERNAL] Müll:"),
        *("=?utf-8?q?=5BSUSPECTED_SPAM=5D_?=", "=?utf-8?b?W0VYVEVSTkFMXSA=?="),
    ],
)
@pytest.mark.parametrize("subject", ["An offer", "[club] Re: dues", "=?utf-8?q?Gr=C3=BC=C3=9Fe?="])
def test_a_tag_gives_no_tokens(tag, subject):
    assert words(f"{tag} {subject}") == words(subject)


def test_a_tag_behind_re_or_at_the_end():
    assert words("Re: [EXTERNAL] RE: lunch [SPAM]") == words("Re: RE: lunch")


@pytest.mark.parametrize(
    "subject",
    [b"[spam-dev] a patch", b"External disks: cheap", b"Spam is bad", b"[Extra] news", b"(high) [mail]"],
)
def test_a_senders_own_words_stay(subject):
    assert without_tag(subject, "") == subject
