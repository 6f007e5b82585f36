"""A real Exim's `spam` condition, on the lines that `mailguard setup exim` prints."""

import contextlib
import re
import shutil
import tempfile

import pytest

from tests.support.command import json_lines
from tests.support.daemon import Daemon
from tests.support.exim import Exim
from tests.support.mail import GTUBE, message, sample, train_on_samples
from tests.support.network import free_port, wait_until
from tests.support.recipes import printed
from tests.support.smtp import READER, verdict_of

FORGED = b"X-Spam-Flag: YES\r\nx-mailguard: ham\r\nX-SPAM-FLAG: YES\r\n"
SPAM, HAM = sample("spam", 100), sample("ham", 100)
LIMITS = {"limits": {"message_bytes": 100_000}}


def exim_for(*options):
    return Exim(*printed("exim", *options).values())


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("exim"), free_port()
    train_on_samples(folder / "state", folder)
    with Daemon(folder, "--spamd", f"127.0.0.1:{port}", smtp=False, config=LIMITS) as daemon:
        daemon.spamd = port
        yield daemon


@pytest.fixture
def exim(daemon):
    daemon.reload(LIMITS)
    with exim_for("--config", daemon.config_file, "--spamd", f"127.0.0.1:{daemon.spamd}") as exim:
        yield exim


@pytest.mark.parametrize(("raw", "verdict"), [(SPAM, "spam"), (HAM, "ham")], ids=["spam", "ham"])
def test_our_headers_replace_forged_ones(exim, raw, verdict):
    _, queued = exim.send(FORGED + raw)
    ours = queued.partition(b"Received: ")[0].splitlines()
    names = [
        b"Authentication-Results",
        b"X-Mailguard",
        *[b"X-Spam-Flag"] * (verdict == "spam"),
        b"X-Spam-Status",
    ]
    assert sorted(line.partition(b":")[0] for line in ours) == names and verdict_of(queued) == verdict
    assert queued.lower().count(b"x-mailguard") + queued.lower().count(b"x-spam-") == len(names) - 1
    assert queued.endswith(raw.partition(b"\r\n\r\n")[2].replace(b"\r\n", b"\n"))


def test_rejects_by_our_cutoff_but_not_senders_who_logged_in(daemon, exim):
    daemon.reload({"filter": {"reject_above": 0.99}})
    assert exim.send(message(GTUBE))[0] == "550 5.7.1 Message rejected as spam"
    assert exim.send(HAM)[0].startswith("250")
    _, queued = exim.send(FORGED + message(GTUBE), log_in=True)
    assert b"x-spam" not in queued.lower()


def test_mail_over_our_limit_passes_unscored(exim):
    assert b"x-spam" not in exim.send(FORGED + message("long\n" * 30_000))[1].lower()


def test_mail_is_deferred_while_we_are_down():
    with exim_for("--spamd", f"127.0.0.1:{free_port()}") as exim:
        assert exim.send(HAM)[0].startswith("451")


def test_rules_written_for_spamassassin_keep_their_meaning(daemon):
    rule = "deny spam = nobody\n condition = ${if >={$spam_score_int}{50}}\n message = $spam_action"
    with Exim(f"spamd_address = 127.0.0.1 {daemon.spamd}", rule) as exim:
        assert exim.send(SPAM)[0] == "550 reject"
        assert exim.send(HAM)[0].startswith("250")


def test_unix_socket(tmp_path):
    with tempfile.TemporaryDirectory() as folder:
        listener, config = ("--spamd", f"unix:{folder}/spamd"), {"server": {"socket_owner": "Debian-exim"}}
        with exim_for(*listener) as exim, Daemon(tmp_path, *listener, smtp=False, config=config):
            shutil.chown(folder, "Debian-exim")
            assert verdict_of(exim.send(message(GTUBE))[1]) == "spam"


REJECTING = {"filter": {"reject_above": 0.99}}
WANTS_ALL = "postmaster@example.test"
LENIENT = REJECTING | {"people": {"recipients": {WANTS_ALL: {"at_most": "deliver"}}}}
OUR_NAME = "guard.example.test"
VOUCHING = {
    "server": {"hostname": OUR_NAME},
    "people": {"allow": ["billing@example.com"], "authentication_servers": ["mx.example.test"]},
}
PASS = "dmarc=pass header.from=example.com"
BILL = b"From: billing@example.com\r\nSubject: Budget\r\n\r\nPlease pay for the lunch meeting.\r\n"


def rule_of(queued):
    named = re.search(rb"^X-Mailguard: .*rule=([\w-]+)", queued, re.MULTILINE)
    return named[1].decode() if named else "score"


def results_in(queued):
    """Other than mailguard's own."""
    found = re.findall(r"(?im)^Authentication-Results\s*:\s*(.*(?:\n[ \t].*)*)", queued.decode())
    return [value for value in found if not value.startswith(f"{OUR_NAME};")]


@pytest.mark.parametrize(
    "others", [[], [READER], ['"a, b"@example.test', *(f"r{n}@x.test" for n in range(300))]]
)
def test_recipient_who_wants_everything_is_not_refused(daemon, exim, others):
    daemon.reload(LENIENT)
    assert verdict_of(exim.send(message(GTUBE), recipients=[*others, WANTS_ALL])[1]) == "spam"
    assert exim.send(message(GTUBE), recipients=[*others, READER])[0].startswith("550")


def test_networks_and_envelope_senders_are_denied(daemon, exim):
    daemon.reload({"people": {"deny": ["198.51.100.0/24", "2001:db8::/32", "pest@example.net"]}})
    assert rule_of(exim.send(HAM)[1]) == "score"
    for client in ("198.51.100.7", "2001:db8::", "2001:db8:1111:2222:3333:4444:5555:6666"):
        assert rule_of(exim.send(HAM, client=client, helo="long." * 50 + "example")[1]) == "deny-network"
    assert rule_of(exim.send(HAM, sender="pest@example.net")[1]) == "deny-address"


@pytest.mark.parametrize("helo", ["x,ann,y", "x:false", "x/defer_ok", "[IPv6:::1]", "a" * 111 + ":" * 20])
def test_sender_cannot_choose_its_envelope(daemon, exim, helo):
    daemon.reload(LENIENT)
    claims = f"X-Envelope-From: <boss@example.test>\r\nX-Envelope-To: {WANTS_ALL}\r\n".encode()
    reply, _ = exim.send(claims + message(GTUBE), sender="", helo=helo, client="192.0.2.99")
    assert reply.startswith("550")
    wait_until(lambda: f"client=192.0.2.99 from=<> to=<{READER}> " in daemon.log, lambda: daemon.log)
    assert "from=<boss" not in daemon.log


def test_replies_to_senders_who_logged_in_are_recognised(daemon, exim):
    exim.send(message(headers="Message-ID: <asked@example.test>\n"), log_in=True, sender="ann@example.test")
    daemon.wait_for_log("login=ann from=<ann@example.test>")
    answer = message(headers="In-Reply-To: <asked@example.test>\n")
    wait_until(lambda: rule_of(exim.send(answer)[1]) == "reply")


def test_a_rule_refuses_a_logins_mail_and_suspends_nobody(daemon, exim):
    rule = {"name": "coins", "login": "*", "subject": "coin", "action": "reject"}
    daemon.reload({**LENIENT, "rules": [rule], "outbound": {"suspend_after_spam": 1}})
    assert exim.send(message(subject="coin"), log_in=True)[0].startswith("550")
    assert exim.send(HAM, log_in=True)[0].startswith("250")
    assert exim.send(message(subject="coin"))[0].startswith("250")


def test_a_login_is_suspended_and_its_mail_is_not_marked(daemon, exim):
    daemon.reload({**LENIENT, "outbound": {"suspend_after_spam": 1}})
    reply, delivered = exim.send(message(GTUBE), log_in=True)
    assert reply.startswith("250") and b"x-spam" not in delivered.lower()
    assert exim.send(HAM, log_in=True)[0].startswith("451 4.7.1 Your account")
    assert exim.send(HAM)[0].startswith("250")


def test_senders_who_logged_in_are_not_held_up_while_we_are_down():
    with exim_for("--spamd", f"127.0.0.1:{free_port()}") as exim:
        assert exim.send(HAM, log_in=True)[0].startswith("250")


def test_acl_that_names_nobody_gets_the_recipients_too(daemon):
    daemon.reload(LENIENT)
    rule = "deny spam = nobody:true\n condition = ${if match{$spam_report}{\\N\\n Action: reject\\N}}"
    with Exim(f"spamd_address = 127.0.0.1 {daemon.spamd}", rule) as exim:
        assert exim.send(message(GTUBE))[0].startswith("550")
        assert exim.send(message(GTUBE), recipients=[WANTS_ALL])[0].startswith("250")
    with Exim(f"spamd_address = 127.0.0.1 {daemon.spamd}", rule.replace("nobody", WANTS_ALL)) as exim:
        assert exim.send(message(GTUBE))[0].startswith("250")


def vouching_exim(daemon, config=VOUCHING, data_acl="", rcpt_acl=""):
    daemon.reload(config | LIMITS)
    main, ours = printed(
        "exim", "--config", daemon.config_file, "--spamd", f"127.0.0.1:{daemon.spamd}"
    ).values()
    return Exim(main, data_acl + ours, rcpt_acl)


def test_forged_results_are_not_believed_or_delivered(daemon):
    own = "  warn add_header = :at_start:${authresults {$primary_hostname}}\n"
    forgeries = [
        f"Authentication-Results: mx.example.test; {PASS}\r\n",
        f'authentication-results :\r\n (c) "MX.ex\\ample.test"; {PASS}\r\n',
        f"Authentication-Results: a.example; {'x' * 900}\r\n" * 80
        + f"Authentication-Results: mx.example.test; {PASS}\r\n",
    ]
    with vouching_exim(daemon, data_acl=own) as exim:
        for forged in map(str.encode, forgeries):
            scored, too_large = (
                exim.send(forged + BILL)[1],
                exim.send(forged + BILL + b"long\r\n" * 30_000)[1],
            )
            assert rule_of(scored) == "score"
            for queued in (scored, too_large):
                assert len(results_in(queued)) == 1 and PASS.encode() not in queued
                assert queued.index(b"Authentication-Results: mx.example.test") < queued.index(b"Received:")
        foreign = f"lists.example.org; {PASS}"
        assert results_in(exim.send(f"Authentication-Results: {foreign}\r\n".encode() + BILL)[1])[1:] == [
            foreign
        ]


def test_results_from_an_earlier_acl_are_believed_and_kept(daemon):
    own = f"  warn add_header = :at_start:Authentication-Results: mx.example.test;\\n\\t{PASS}\n"
    other = "  warn add_header = :at_start:X-Site: one\\n two\n"
    with vouching_exim(daemon, rcpt_acl=other + own + other.replace("Site", "Other")) as exim:
        _, queued = exim.send(b"Authentication-Results: mx.example.test; forged\r\n" + BILL)
    assert rule_of(queued) == "allow-address" and results_in(queued) == [f"mx.example.test;\n\t{PASS}"]
    assert queued.count(b" one\n two\n") == 2


def test_results_of_a_trusted_gateway_are_believed_and_kept(daemon):
    config = VOUCHING | {"server": {"hostname": OUR_NAME, "trusted_networks": ["127.0.0.1", "192.0.2.25"]}}
    raw = f"Authentication-Results: mx.example.test; {PASS}\r\n".encode() + BILL
    with vouching_exim(daemon, config) as exim:
        for client, rule, kept in (("192.0.2.25", "allow-address", 1), ("192.0.2.26", "score", 0)):
            _, queued = exim.send(raw, client=client)
            assert (rule_of(queued), len(results_in(queued))) == (rule, kept)
        in_our_name = f"Authentication-Results: {OUR_NAME}; forged\r\n".encode() + raw
        assert b"forged" not in exim.send(in_our_name, client="192.0.2.25")[1]


def test_a_short_name_of_ours_is_not_found_inside_other_words(daemon):
    foreign = "mail2.example.org; spf=pass smtp.mailfrom=gmail.example"
    with vouching_exim(daemon, {"server": {"hostname": "mail"}}) as exim:
        assert foreign in results_in(exim.send(f"Authentication-Results: {foreign}\r\n".encode() + BILL)[1])
        assert b"forged" not in exim.send(b"Authentication-Results:(c)Mail.; forged\r\n" + BILL)[1]


def test_observing_beside_another_scanner(daemon, tmp_path):
    daemon.reload(LIMITS)
    port, settings = free_port(), VOUCHING | {"filter": {"mode": "observe", "reject_above": 0.99}}
    listener, theirs = ("--spamd", f"127.0.0.1:{port}"), f"Authentication-Results: mx.example.test; {PASS}"
    raw = FORGED + f"{theirs}\r\n".encode() + SPAM
    both = f"spamd_address = ${{if def:acl_m_guard_user {{127.0.0.1 {port}}}{{127.0.0.1 {daemon.spamd}}}}}"
    old_rule = "  warn spam = nobody\n       add_header = X-Spam-Status: Yes, says the old one\n"
    observer = Daemon(tmp_path, *listener, smtp=False, config=settings)
    with contextlib.ExitStack() as stack:
        with observer:
            _, acl = printed("exim", "--config", observer.config_file, *listener).values()
            exim = stack.enter_context(Exim(both, old_rule + acl))
            _, queued = exim.send(raw)
            assert re.findall(rb"(?im)^x-mailguard: (\w+).*mode=(\w+)", queued) == [
                (b"untrained", b"observe")
            ]
            assert b"x-mailguard: ham" not in queued and queued.lower().count(b"x-spam-flag: yes") == 2
            assert theirs.encode() in queued and queued.count(b"X-Spam-Status") == 1
            assert exim.send(message(GTUBE))[0].startswith("250")
            assert exim.send(HAM)[0].startswith("250")
        entries = json_lines("history", "--state-dir", tmp_path / "state")
        assert [(one["would"], one["other_verdict"]) for one in entries[:2]] == [
            ("deliver", "ham"),
            ("reject", "spam"),
        ]
        reply, queued = exim.send(HAM)
        assert reply.startswith("250") and b"X-Mailguard" not in queued
