"""Under any settings, each front end gives a message the fate that the manual says, and records that fate."""

import itertools
import re

import pytest

from mailguard.delivery.passes import apply_with_pass
from mailguard.learning.training.trainer import open_trainer
from mailguard.message.headers.edits import HeaderEdits
from mailguard.message.headers.header import Header
from mailguard.records.history.database import Query, open_history
from mailguard.store.sent import SentMessage
from tests.support.command import mailguard
from tests.support.daemon import Daemon
from tests.support.mail import GTUBE, message, sample
from tests.support.milter import MilterClient, edited
from tests.support.network import free_port, wait_until
from tests.support.site import Site
from tests.support.smtp import READER, Client
from tests.support.spamd import ask, request

LENIENT, CAUTIOUS = "lenient@example.test", "cautious@example.test"
PEOPLE = {
    "recipients": {LENIENT: {"at_most": "deliver"}, CAUTIOUS: {"at_most": "quarantine"}},
    "authentication_servers": ["mx.example.test"],
    "allow": ["friend@example.com"],
    "deny": ["pest.example"],
}
SETTINGS = {
    "tag": {},
    "hold": {"filter": {"quarantine_above": 0.95}},
    "reject": {"filter": {"reject_above": 0.99}},
    "hold and reject": {"filter": {"quarantine_above": 0.95, "reject_above": 0.99}},
    "milter holds": {"server": {"milter_quarantine_spam": True}},
}
SPAM, VOUCHER = (
    sample("spam", 100),
    b"Authentication-Results: mx.example.test; dkim=pass header.d=example.com\r\n",
)
# Each with its verdict and rule.
MESSAGES = {
    "ham": (sample("ham", 100), "ham", "score"),
    "spam": (SPAM, "spam", "score"),
    "gtube": (message(GTUBE), "spam", "gtube"),
    "denied": (sample("ham", 100).replace(b"sender@example.org", b"a@pest.example"), "spam", "deny-domain"),
    "allowed": (VOUCHER + SPAM.replace(b"sender@example.org", b"friend@example.com"), "ham", "allow-address"),
    "reply": (b"In-Reply-To: <sent@example.test>\r\n" + message(GTUBE), "spam", "gtube"),
    "released": (SPAM, "ham", "released"),
}
CAN_REJECT = ("smtp", "lmtp", "milter", "spamd")


def expected_action(settings, front_end, name, recipient):
    cutoffs = SETTINGS[settings].get("filter", {})
    if MESSAGES[name][1] == "ham" or name == "reply" or recipient == LENIENT or front_end == "pipe":
        return "deliver"
    if "reject_above" in cutoffs and recipient == READER and front_end in CAN_REJECT:
        return "reject"
    holds = "quarantine_above" in cutoffs or (cutoffs and recipient == CAUTIOUS)
    return "quarantine" if holds or (settings, front_end) == ("milter holds", "milter") else "deliver"


def by_proxy(daemon, port, hello, raw, recipient):
    before = set((daemon.maildir / "new").iterdir())
    with Client(port, None) as client:
        client.ask(hello)
        reply = client.send(raw, recipients=[recipient])
    delivered = [file.read_bytes() for file in set((daemon.maildir / "new").iterdir()) - before]
    if delivered:
        return "deliver", delivered[0]
    return {"550": "reject", "250": "quarantine"}[reply[:3]], reply.encode()


def by_milter(daemon, raw, recipient):
    with MilterClient(daemon.milter) as client:
        answers = client.send(raw, recipients=[recipient])
    if answers[-1][0] == b"y":
        return "reject", answers[-1][1]
    if answers[-1][0] == b"d":
        return "quarantine", re.findall(r"Quarantined \(id \w+\)", daemon.log)[-1].encode()
    return "deliver", edited(raw, answers)


def by_spamd(daemon, raw, recipient):
    report = ask(daemon.spamd, request("REPORT", raw, f"User: {recipient}\r\n"))
    return re.search(rb"Action: (\w+)", report)[1].decode(), report


FRONT_ENDS = {
    "smtp": lambda daemon, *mail: by_proxy(daemon, daemon.port, "EHLO mx", *mail),
    "after-queue": lambda daemon, *mail: by_proxy(daemon, daemon.port, "EHLO after-queue.invalid", *mail),
    "lmtp": lambda daemon, *mail: by_proxy(daemon, daemon.lmtp, "LHLO mx", *mail),
    "milter": by_milter,
    "spamd": by_spamd,
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("matrix"), people=PEOPLE).trained()
    with open_trainer(site.config) as trainer:
        trainer.note_sent([SentMessage(b"sent@example.test", READER, [LENIENT, CAUTIOUS])])
    (site.state / "quarantine").mkdir()
    site.messages = {name: raw for name, (raw, *_) in MESSAGES.items()}
    released = apply_with_pass(site.config, "release", HeaderEdits(Header(SPAM)), (READER, LENIENT, CAUTIOUS))
    site.messages["released"] = b"".join(released)
    return site


@pytest.fixture(scope="module", params=SETTINGS)
def daemon(request, site, tmp_path_factory):
    ports = {name: free_port() for name in ("lmtp", "milter", "spamd")}
    options = [f"--{name}=127.0.0.1:{port}" for name, port in ports.items()]
    config = {"people": PEOPLE, **SETTINGS[request.param]}
    with Daemon(tmp_path_factory.mktemp("daemon"), *options, config=config, state_dir=site.state) as daemon:
        vars(daemon).update(ports, settings=request.param)
        yield daemon


def recorded(site, mail_id):
    def search():
        with open_history(site.config, create=True) as history:
            return history.search(Query(mail_id))

    wait_until(search)
    return search()[0]


@pytest.mark.parametrize("front_end", FRONT_ENDS)
def test_the_fate_and_its_record(site, daemon, front_end):
    sent = {}
    for name, recipient in itertools.product(MESSAGES, (READER, LENIENT, CAUTIOUS)):
        action, output = FRONT_ENDS[front_end](daemon, site.messages[name], recipient)
        assert action == expected_action(daemon.settings, front_end, name, recipient), (name, recipient)
        sent[re.search(rb"id[ =]([0-9a-f]{20})", output)[1].decode()] = (
            recipient,
            *MESSAGES[name][1:],
            action,
        )
    for mail_id, expected in sent.items():
        [fate] = (entry := recorded(site, mail_id)).fates
        assert (fate.recipient, fate.verdict, fate.rule, fate.action) == expected
        assert (entry.action, entry.status) == (fate.action, fate.status)


@pytest.mark.parametrize("name", MESSAGES)
def test_the_pipe_gives_the_same_verdict_and_always_passes_the_message(site, name):
    site.configure(people=PEOPLE, **SETTINGS["hold and reject"])
    marked = mailguard("filter", "--config", site.file, "--user", READER, stdin=site.messages[name]).stdout
    verdict, rule = re.match(rb"X-Mailguard: (\w+);[^\n]*?(?:; rule=([\w-]+)|\r\n)", marked).groups(b"score")
    assert (verdict.decode(), rule.decode()) == MESSAGES[name][1:]
    assert marked.endswith(MESSAGES[name][0]) and b"X-Mailguard-Release" not in marked


def test_each_recipient_has_a_fate_of_their_own(site, daemon):
    recipients = [READER, LENIENT, CAUTIOUS]
    with Client(daemon.lmtp, "LHLO") as client:
        client.send(
            b"Message-ID: <%b>\r\n" % (mark := str(daemon.port).encode() + b"@fates") + message(GTUBE),
            recipients=recipients,
        )
    fates = recorded(site, mark.decode()).fates
    statuses = {"deliver": "delivered", "quarantine": "quarantined", "reject": "rejected"}
    expected = [(one, statuses[expected_action(daemon.settings, "lmtp", "gtube", one)]) for one in recipients]
    assert [(fate.recipient, fate.status) for fate in fates] == expected


@pytest.mark.parametrize("front_end", ["before-queue", "milter"])
def test_a_forged_voucher_is_neither_believed_nor_delivered(daemon, front_end):
    received = b"Received: from a (a [192.0.2.1]) by mx.example.test\r\n"
    forged = received + MESSAGES["allowed"][0]
    if front_end == "milter":
        ours = b"Authentication-Results: mx.example.test; spf=none\r\n"
        _, marked = by_milter(daemon, ours + forged, LENIENT)
        assert ours in marked
    else:
        with Client(daemon.port) as client:
            client.ask("XFORWARD ADDR=192.0.2.1 IDENT=[UNAVAILABLE]")
            client.send(forged, recipients=[LENIENT])
        marked = daemon.delivered()[-1]
    assert marked.startswith(b"X-Mailguard: spam") and received in marked and VOUCHER not in marked
