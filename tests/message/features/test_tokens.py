from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailguard.message.features.passages import BODY, passages_of
from mailguard.message.features.tokens import Scan
from mailguard.message.parsed import ParsedMessage
from tests.support.shared import read_index


def counted(scan, number=0):
    bags = scan.bags()
    span = bags.spans()[number]
    return dict(zip(scan.spell(bags.keys[span]), bags.uses[span].tolist(), strict=True))


def test_every_kind_of_token_worked_by_hand():
    assert counted(Scan([[(b"from", b"A@b"), (BODY, b"Win WIN win!!"), (BODY, b"$5")]])) == {
        "from:": 1,
        "from:a": 1,
        "from:b": 1,
        "body:": 2,
        "win": 3,
        "Win": 1,
        "WIN": 1,
        "!!": 1,
        "$": 1,
        "5": 1,
        "win win": 2,
        "win !!": 1,
        "$ 5": 1,
    }


@given(st.lists(st.lists(st.text("aB1 .\né", max_size=30), min_size=1, max_size=3), min_size=1, max_size=4))
def test_a_message_has_the_same_tokens_in_any_batch(messages):
    passages = [[(BODY, text.encode()) for text in texts] for texts in messages]
    together = Scan(passages)
    for number, alone in enumerate(passages):
        assert counted(together, number) == counted(Scan([alone]))


@pytest.mark.slow
def test_no_two_tokens_of_real_mail_share_a_key(corpus):
    spelled = {}
    for _, path in read_index(corpus("spamassassin"))[::3]:
        for key, text in Scan([passages_of(ParsedMessage(path.read_bytes()))]).spellings().items():
            assert spelled.setdefault(key, text) == text
    assert len(spelled) > 200_000


def test_long_words_that_differ_anywhere_differ():
    words = [b"a" * at + letter + b"a" * (59 - at) for at, letter in product(range(60), (b"b", b"c"))]
    assert len(np.unique(Scan([[(BODY, b" ".join(words))]]).word_keys)) == len(words)
