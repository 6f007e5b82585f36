"""The milter's requests leave a message as the proxy would have passed it on."""

import random
import re

import pytest

from mailguard.config import load_config
from mailguard.core.envelope import Envelope
from mailguard.core.verdict import Decision
from mailguard.filter.gateway import Gateway, Setup
from mailguard.message.headers.authresults import UNEDITED, ResultsEdit
from mailguard.message.headers.header import Header
from mailguard.message.headers.marking import edits_for
from mailguard.server.frontends.milter.draft import Draft
from mailguard.server.frontends.milter.wire import ACCEPT, Packets
from tests.support.milter import edited, fields_of

NAMES = b"""Subject SUBJECT Subjects Date Message-ID Received X-Mailguard x-mailguard-category
X-Mailguard-Release X-Spam-Flag x-spam-flag X-Spam-Flagged X-Spam-Status Authentication-Results
AUTHENTICATION-RESULTS""".split()
VALUES = [
    *(b"Hello", b"[SPAM] Hello", b"caf\xe9", b"No,\r\n\tscore=-9\r\n X-Spam-Flag: NO", b"ham; absent=date"),
    *(b"mx.test; dkim=pass", b"(a)\r\n MX.test; spf=pass", b"filter.test; spf=pass", b"other.test; none"),
]
DECISIONS = [
    Decision("spam", 0.99, points=9.0),
    Decision("spam", 1.0, rule="gtube", leaves=True),
    Decision("ham", 0.01, category="news"),
]
RESULTS = [
    UNEDITED,
    ResultsEdit(["mx.test"], 1),
    ResultsEdit(["mx.test"], 0, "filter.test", "filter.test; none"),
]


@pytest.mark.parametrize("mode", ["act", "observe"])
def test_the_proxy_and_the_milter_deliver_the_same_bytes(tmp_path, mode):
    config = load_config(None, {"state_dir": str(tmp_path), "filter": {"mode": mode}})
    gateway, chance = Gateway(Setup(config)), random.Random(1)
    for _ in range(1500):
        lines = [
            b"%b: %b\r\n" % (chance.choice(NAMES), chance.choice(VALUES))
            for _ in range(chance.randint(1, 12))
        ]
        raw = b"".join(lines) + b"\r\nX-Spam-Flag: NO\r\nSubject: in the body\r\n"
        decision = chance.choice(DECISIONS)._replace(would="deliver" if mode == "observe" else "")
        tag, results = chance.choice(["", "[SPAM]", "[垃圾] "]), chance.choice(RESULTS)
        by_proxy = b"".join(edits_for(Header(raw), decision, "1", tag, results).apply())

        draft, (fields, body) = Draft(gateway, Envelope("milter"), leading_space=True), fields_of(raw)
        for name, value in fields:
            draft.add_header(name, value)
        draft.add_body(body)
        requests = draft.requests(edits_for(Header(draft.buffer.message()), decision, "1", tag, results))
        assert edited(raw, list(Packets().feed(requests + ACCEPT))) == by_proxy

        head = by_proxy.partition(b"\r\n\r\n")[0]
        assert len(re.findall(rb"(?im)^x-mailguard:", head)) == (not decision.leaves)
    gateway.close()
