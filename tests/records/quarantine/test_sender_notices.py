"""The notice to the sender of outgoing mail that is held."""

import pytest

from mailguard.core.envelope import UNNAMED_LOGIN, Envelope
from mailguard.records.quarantine.sender_notices import note_untold, tell_untold, whom_to_tell
from mailguard.services.held_mail import delete
from tests.support.actors import admin
from tests.support.held import hold
from tests.support.sink import Sink
from tests.support.site import Site

ANN, POSTMASTER = "ann@example.test", "postmaster@example.test"
OURS = {"local_domains": ["example.test"]}


@pytest.mark.parametrize(
    ("server", "login", "sender", "reader"),
    [
        ({}, ANN, "ann+shop@example.test", "ann+shop@example.test"),
        ({}, ANN, "victim@far.example", ANN),
        ({}, "ann", "ann@far.example", "ann"),
        ({}, UNNAMED_LOGIN, "victim@far.example", "postmaster"),
        (OURS, "ann", ANN, ANN),
        (OURS, ANN, "bob@example.test", ANN),
        (OURS, "", ANN, ANN),
        (OURS, "", "victim@far.example", POSTMASTER),
        (OURS, "", "victim%far.example@example.test", POSTMASTER),
        (OURS, "", "", POSTMASTER),
    ],
)
def test_it_goes_to_no_address_that_may_be_forged(tmp_path, server, login, sender, reader):
    assert whom_to_tell(Site(tmp_path, server=server).config, Envelope(login=login, sender=sender)) == reader


def test_it_waits_for_the_next_hop_and_goes_once_to_somebody(tmp_path):
    with Sink() as sink:
        config = Site(tmp_path, server={"relay": f"127.0.0.1:{sink.port}", **OURS}).config
        waiting, gone = (hold(config.state_dir, "kim@far.example") for _ in range(2))
        for mail_id in (waiting, gone):
            note_untold(config, Envelope(login=ANN, id=mail_id))
        delete(admin(config), gone)
        sink.script["MAIL"] = b"451 4.3.0 Later"
        assert tell_untold(config) and not sink.messages
        sink.script = {"RCPT": lambda line: b"550 5.1.1 Unknown" if ANN.encode() in line else None}
        assert not (tell_untold(config) or tell_untold(config))
        [notice] = sink.messages
        assert notice.rcpts == [f"RCPT TO:<{POSTMASTER}>".encode()] and waiting.encode() in notice.data
