"""Each reader, check and step fails in turn, and every front end still goes by all the other evidence."""

import io
import itertools
import re
from typing import get_args

import pytest

from mailguard.config import load_config
from mailguard.core.errors import MailguardError
from mailguard.filter.rules import facts
from mailguard.message.attachments.formats import Reader
from mailguard.server.frontends.pipe import filter_message
from tests.filter.faults.planted import PLACES, plant
from tests.fuzz.targets import files_for
from tests.message.attachments.test_faults import ARCHIVE, READERS
from tests.support.clamav import Clamd
from tests.support.dns import DnsServer, txt
from tests.support.files import part, with_parts
from tests.support.http import WebDaemon
from tests.support.mail import VOCABULARY, train_on_samples
from tests.support.milter import MilterClient
from tests.support.network import free_port
from tests.support.smtp import READER, SENDER, Client
from tests.support.spamd import ask, request

CLIENT, DEFERRED = "192.0.2.9", "deferred"
ZONE = {"bank.example": txt("v=spf1 -all"), "_dmarc.bank.example": txt("v=DMARC1; p=reject")}
UNMET = {"attachment_problem": "encrypted", "attachment_type": "unmet/*"}
SETTINGS = {
    # No mail is ham for its words, so the greylist has a say.
    "filter": {"ham_below": 1e-300, "spam_above": 0.5},
    "people": {"deny": ["denied@example.org"]},
    "protect": {"names": {"Ann Lee": ["ann@example.test"]}, "domains": ["example.test"]},
    "greylist": {"enabled": True},
    "outbound": {"suspend_after_spam": 1},
    "learning": {"report_spam": "spam@example.test"},
    "dmarc": {"report_address": "dmarc@example.test"},
    "rules": [
        {"name": "barred", "header": {"X-Barred": "yes"}, "action": "spam"},
        *(
            {"name": f"unmet-{topic}", topic: UNMET.get(topic, "unmet.example"), "lean": 1}
            for topic in facts._READERS
        ),
    ],
}
# What makes a message spam: its header, the rule that says so, and the faults that take that evidence away.
EVIDENCE = {
    "deny-address": ("From: denied@example.org", ("lists ",)),
    "dmarc": ("From: a@bank.example", ("spf ", "dkim ", "dmarc ")),
    "protected-name": ("From: Ann Lee <a@example.org>", ("name ",)),
    "rule:barred": ("From: a@example.org\r\nX-Barred: yes", ("rules",)),
}
UNSCORED = {"parsing", "passages", "tokens", "snapshot", "scorer", "personal lessons"}
PARTS = {**READERS, "links": READERS["message.parsed.read_html"], "files": ARCHIVE}
_logins = (f"user{number}" for number in itertools.count())


def mail(header, parts=(), words="ham"):
    raw = with_parts(*parts, text=VOCABULARY[words], subject="notes")
    received = f"Received: from a.example (a.example [{CLIENT}])\r\n\tby mx.example.test with ESMTP\r\n"
    top = f"Return-Path: <{SENDER}>\r\n{received}ARC-Seal: i=1\r\n{header}\r\n".encode()
    return top + re.sub(rb"\r?\n", b"\r\n", re.sub(rb"\AFrom: .*\n", b"", raw))


def fate_in(marked):
    if not (ours := re.search(rb"X-Mailguard[:\0] ?(\w+);([^\r\0]*)", marked)):
        return DEFERRED if re.search(rb"\b4\d\d 4\.|SPAMD/1.\d 75 ", marked) else marked
    rule = re.search(rb"rule=([^;]+)", ours[2])
    return (rule or ours)[1].decode()


def by_proxy(daemon, address, hello, raw):
    with Client(address, hello) as client:
        client.ask(f"XFORWARD ADDR={CLIENT}")
        if not (reply := client.send(raw)).startswith("250"):
            return fate_in(reply.encode())
    # The postmaster's notices of suspensions are there too.
    found = {file: file.read_bytes() for file in (daemon.maildir / "new").iterdir()}
    for file in found:
        file.unlink()
    (marked,) = [data for data in found.values() if data.endswith(raw)]
    return fate_in(marked)


def by_milter(daemon, raw, **envelope):
    with MilterClient(daemon.milter) as client:
        client.tell(b"C", b"a.example\x004\0\x19%b\0" % CLIENT.encode())
        return fate_in(b"\0".join(data for _, data in client.send(raw, **envelope)))


def by_pipe(daemon, raw):
    try:
        filter_message(daemon.pipe_config, READER, io.BytesIO(raw), output := io.BytesIO())
    except MailguardError:
        return DEFERRED
    assert output.getvalue().endswith(raw)
    return fate_in(output.getvalue())


def by_api(daemon, raw):
    found = daemon.api("/check", "POST", raw).json
    return found["verdict"] if found["rule"] == "score" else found["rule"]


FRONT_ENDS = {
    "smtp": lambda daemon, raw: by_proxy(daemon, daemon.port, "EHLO", raw),
    "lmtp": lambda daemon, raw: by_proxy(daemon, daemon.lmtp, "LHLO", raw),
    "milter": by_milter,
    "spamd": lambda daemon, raw: fate_in(ask(daemon.spamd, request("HEADERS", raw))),
    "pipe": by_pipe,
    "api": by_api,
}


@pytest.fixture(scope="module")
def daemon(failing, tmp_path_factory):
    folder, ports = (
        tmp_path_factory.mktemp("daemon"),
        {name: free_port() for name in ("lmtp", "milter", "spamd")},
    )
    state = train_on_samples(folder / "state", folder)
    with DnsServer(ZONE) as dns, Clamd() as clamd, pytest.MonkeyPatch.context() as patch:
        lists = {"client_lists": ["list.example"], "domain_lists": ["list.example"]}
        settings = SETTINGS | {
            "state_dir": str(state),
            "server": {"hostname": "mx.example.test", "maildir": str(folder / "Maildir")}
            | {name: f"127.0.0.1:{ports[name]}" for name in ports},
            "dns": {"servers": [dns.address]},
            "checks": {"clamav": clamd.address, **lists},
        }
        daemon = WebDaemon(folder, config=settings, state_dir=state)
        daemon.command[2] = "tests.filter.faults.planted"
        vars(daemon).update(ports, settings=settings, pipe_config=load_config(daemon.config_file))
        plant(patch.setattr, patch.setitem)
        with daemon:
            yield daemon


def assert_other_evidence_counts(daemon, fault, parts):
    expected = {
        mail(header, parts): rule for rule, (header, lost) in EVIDENCE.items() if not fault.startswith(lost)
    }
    expected[mail("From: a@example.org", parts, "spam")] = "scoring-error" if fault in UNSCORED else "spam"
    for (name, send), (raw, fate) in itertools.product(FRONT_ENDS.items(), expected.items()):
        if name == "api":
            # It asks no other server.
            assert fate == "dmarc" or send(daemon, raw) == fate
        elif fault.startswith("virus ") or (fate == "scoring-error" and name in ("smtp", "milter")):
            # What is left in doubt meets the greylist.
            assert send(daemon, raw) == DEFERRED, name
        else:
            assert send(daemon, raw) == fate, name
    if fault.startswith("virus "):
        return
    stranger = by_milter(daemon, mail("From: a@example.org", parts))
    assert (stranger == DEFERRED) != fault.startswith(("greylist ", "stranger "))
    login, stolen = next(_logins), mail("\r\n".join([EVIDENCE["deny-address"][0], "X-Barred: yes"]), parts)
    assert by_milter(daemon, stolen, login=login) != DEFERRED
    assert (by_milter(daemon, stolen, login=login) == DEFERRED) != fault.startswith("outbound ")


@pytest.mark.parametrize("fault", PLACES)
def test_all_other_evidence_counts(daemon, failing, fault):
    with failing(fault):
        if fault.endswith("__init__"):
            daemon.reload(daemon.settings)
        assert_other_evidence_counts(daemon, fault, [PARTS[fault]] if fault in PARTS else [])
    # Only reports are opened, only sign-ups are counted, and another filter is heard only while observing.
    never_met = "reports", "subscription-bomb run", "other-filter run"
    assert fault in never_met or f"planted in {fault}." in daemon.log


def test_a_damaged_file_for_each_reader_in_the_sandbox(daemon):
    files = [files_for(reader)[0] for reader in get_args(Reader) if reader]
    raw = mail("From: a@example.org", [part(file[: len(file) * 2 // 3], "file") for file in files])
    assert "unreadable" in [check["outcome"] for check in daemon.api("/check", "POST", raw).json["checks"]]
    for name, send in FRONT_ENDS.items():
        assert send(daemon, raw.replace(b"From: a@", b"From: denied@", 1)) == "deny-address", name


def health_of(daemon):
    """The checks that are said to be failing, once all three places agree."""
    health = daemon.request("/healthz")
    failing = re.findall(r"the (\S+) check keeps failing", " ".join(health.json["problems"]))
    assert (health.status, health.json["status"]) == ((503, "degraded") if failing else (200, "ok"))
    assert re.findall(r'check_failing{check="(\S+)"} 1', daemon.request("/metrics").text) == failing
    assert daemon.request("/healthz?only=mail").status == 200
    return failing


def seen_by_doctor(daemon):
    addresses = "--listen", f"127.0.0.1:{daemon.port}", "--relay", f"unix:{daemon.state_dir}/absent"
    findings = daemon.run("doctor", *addresses, succeed=False).stdout.decode()
    return re.findall(r"the (\S+) check keeps failing", findings)


@pytest.mark.parametrize(
    ("fault", "name"),
    [("lists run", "lists"), ("virus run", "virus"), ("dmarc __init__", "dmarc"), ("scorer", "score")],
)
def test_a_check_that_keeps_failing_shows_until_it_works(daemon, failing, fault, name):
    by_milter(daemon, raw := mail("From: a@example.org"), login=next(_logins))
    by_milter(daemon, raw)
    with failing(fault):
        daemon.reload(daemon.settings)
        for count in (1, 2, 3):
            by_milter(daemon, raw)
            assert health_of(daemon) == [name] * (count == 3)
        assert name != "lists" or seen_by_doctor(daemon) == [name]
    by_milter(daemon, raw)
    assert health_of(daemon) == []
    assert name != "lists" or seen_by_doctor(daemon) == []


@pytest.mark.parametrize("fault", ["parsing", "passages", "files", "message.containers.read_tnef"])
def test_mail_that_cannot_be_read_leaves_health_alone(daemon, failing, fault):
    by_milter(daemon, mail("From: a@example.org"), login=next(_logins))
    with failing(fault):
        for _ in range(5):
            by_milter(daemon, mail("From: a@example.org", [PARTS.get(fault, "")]))
        assert health_of(daemon) == []
