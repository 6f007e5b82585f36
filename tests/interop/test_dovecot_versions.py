"""The recipes that `setup` chooses beside Dovecot 2.3 and 2.4, with and without a namespace prefix."""

import pytest

from tests.learning.following.site import Site
from tests.support.command import mailguard
from tests.support.daemon import Daemon
from tests.support.deception import FALSE_LINKS
from tests.support.dovecot import VERSIONS, Dovecot
from tests.support.imap import Person
from tests.support.mail import GTUBE, message
from tests.support.network import free_port
from tests.support.recipes import paste_into_dovecot
from tests.support.smtp import Client, send

ANN = "ann@example.test"
NAMESPACE = "namespace inbox {{\n  inbox = yes\n  separator = .\n  prefix = {}\n}}\n"


@pytest.mark.parametrize("prefix", ["", "INBOX."])
@pytest.mark.parametrize("version", VERSIONS)
def test_spam_is_filed_and_moves_teach(tmp_path, version, prefix):
    dovecot = Dovecot({ANN: ""}, NAMESPACE.format(prefix), version)
    config = {"server": {"spamd": f"127.0.0.1:{free_port()}", "spamd_allow_tell": True}}
    daemon = Daemon(tmp_path / "daemon", relay=f"lmtp:127.0.0.1:{dovecot.lmtp_port}", config=config)
    filing = paste_into_dovecot(dovecot)
    learning = paste_into_dovecot(dovecot, "--mode", "learn", "--config", daemon.config_file)
    site = Site(tmp_path, user=ANN)
    site.state_dir = daemon.state_dir
    site.configure()
    with dovecot, daemon:
        dovecot.finish(filing)
        dovecot.finish(learning)
        for raw in (message(GTUBE), message(GTUBE), message("Minutes of the orchard society.")):
            assert send(daemon.port, raw, recipients=[ANN]).startswith("250"), dovecot.log
        assert len(dovecot.messages(ANN, ".Junk")) == 2, dovecot.log
        [wanted] = dovecot.messages(ANN)
        assert site.lesson(wanted) is None
        with Person(dovecot, ANN) as ann:
            ann.moves("INBOX", f"{prefix}Junk")
            assert site.lesson(wanted) == "spam", dovecot.log
            ann.moves(f"{prefix}Junk", "INBOX")
            assert site.lesson(wanted) == "ham", dovecot.log
            forged = message(GTUBE, headers="x-mailguard-deception: false-link\n")
            for raw, is_tagged in ((FALSE_LINKS[0], True), (forged, False)):
                assert send(daemon.port, raw, recipients=[ANN]).startswith("250"), dovecot.log
                [flags] = ann.get_flags(ann.last_in(f"{prefix}Junk")).values()
                assert (b"$Phishing" in flags) == is_tagged
        assert "Error" not in dovecot.log


@pytest.mark.parametrize("version", VERSIONS)
def test_rule_that_was_printed_without_the_prefix_finds_a_junk_folder_under_it(version):
    dovecot = Dovecot({ANN: ""}, NAMESPACE.format("INBOX."), version)
    commands = paste_into_dovecot(dovecot, "--prefix", "")
    with dovecot:
        dovecot.finish(commands)
        dovecot.run(f"doveadm mailbox create -u {ANN} INBOX.Junk")
        with Client(dovecot.lmtp_port, "LHLO") as client:
            assert client.send(b"X-Spam-Flag: YES\r\n" + message(), recipients=[ANN]).startswith("250")
        assert (len(dovecot.messages(ANN, ".Junk")), dovecot.messages(ANN)) == (1, []), dovecot.log


@pytest.mark.parametrize("mode", ["sieve", "learn"])
def test_option_overrules_the_installed_version(mode):
    text = mailguard("setup", "dovecot", "--mode", mode, "--dovecot-version", "2.4").stdout
    assert b"Dovecot 2.4" in text and b"sieve_script" in text and b"plugin {" not in text
