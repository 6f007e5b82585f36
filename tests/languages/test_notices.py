"""The notices and the reasons, as their readers get them."""

import email
import email.policy

import pytest

from mailguard.core.codes import SIGNS
from mailguard.core.envelope import Envelope
from mailguard.core.reason import because
from mailguard.core.signs import sign
from mailguard.languages.reader import Reader
from mailguard.languages.reasons import why
from mailguard.records.quarantine.sender_notices import note_untold, tell_untold
from mailguard.services.choices import choose
from tests.support.actors import admin
from tests.support.held import hold
from tests.support.sink import Sink
from tests.support.site import Site

ANN = "ann@example.test"


@pytest.mark.parametrize("name", SIGNS)
def test_every_sign_has_a_sentence_for_users(name):
    decided, told = why(Reader(), "deception", [sign(name, "first.example", "second.example")] * 2)
    assert decided == "It shows signs of a scam." and told.endswith(".") and "%" not in told


def test_reasons_are_translated_and_give_away_no_name():
    link = sign("false-link", "bank.example", "evil.example\r\n")
    withheld = link._replace(reason=because("as-recorded", ""))
    assert why(Reader("de"), "rule:watch-ann", [link, withheld, sign("of-a-newer-release")]) == [
        "Eine Regel Ihrer E-Mail-Administration trifft auf die Nachricht zu.",
        "Ein Link zeigt bank.example an, führt aber zu evil.example\\r\\n.",
    ]
    assert "Kim" not in why(Reader(), "deception", [sign("known-name", "far.example", "Kim")])[1]


def test_the_sender_of_held_mail_is_told_in_their_language(tmp_path):
    with Sink() as sink:
        config = Site(tmp_path, server={"relay": f"127.0.0.1:{sink.port}"}).config
        choose(admin(config), ANN, language="ja")
        mail_id = hold(config.state_dir, "kim@far.example")
        note_untold(config, Envelope(login=ANN, id=mail_id))
        assert not tell_untold(config)
        notice = email.message_from_bytes(sink.messages[0].data, policy=email.policy.default)
    assert notice["Subject"].startswith("保留中（未配信）：")
    assert f"参照番号：{mail_id}" in notice.get_content() and "日に削除されます" in notice.get_content()
