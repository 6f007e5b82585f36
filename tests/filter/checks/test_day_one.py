"""What a daemon that has learned nothing makes of its senders, against unbound and rbldnsd."""

import base64
import re

import pytest

from mailguard.core.errors import MailguardError
from mailguard.learning.training.intake import Material
from mailguard.records.history.database import open_history
from tests.support.command import json_lines, mailguard
from tests.support.daemon import Daemon
from tests.support.dns import DnsServer, Forwarder, Rbldnsd, SilentServer, txt
from tests.support.mail import sample
from tests.support.milter import MilterClient, edited
from tests.support.network import free_port, wait_until
from tests.support.signing import Signer
from tests.support.site import Site
from tests.support.smtp import Client
from tests.support.spamd import ask, request

GOOD, STRANGER, LISTED = "192.0.2.1", "198.51.100.1", "203.0.113.66"
BANK, LIST, OURS, OTHER = (Signer(f"{name}.example") for name in ("bank", "lists", "ours", "other"))
SPF = txt(f"v=spf1 ip4:{GOOD} -all")
ZONE = {
    **{signer.name: txt(signer.record) for signer in (BANK, LIST, OURS, OTHER)},
    **dict.fromkeys(["bank.example", "lax.example", "ours.example", "bounce.supplier.example"], SPF),
    "_dmarc.bank.example": txt("v=DMARC1; p=reject"),
    "_dmarc.shop.example": txt("v=DMARC1; p=quarantine"),
    "_dmarc.lax.example": txt("v=DMARC1; p=none"),
}
LISTS = {
    "bl.example": ("ip4set", ["127.0.0.2", LISTED]),
    "dbl.example": ("dnset", ["test", "pills.example"]),
}


def settings(server, timeout=2, **more):
    return {
        "server": {"hostname": "mx.ours.example"},
        "dns": {"servers": [server.address], "timeout_seconds": timeout},
        "checks": {
            "client_lists": ["bl.example"],
            "domain_lists": ["dbl.example"],
            "arc_sealers": ["lists.example"],
        },
        "protect": {"domains": ["ours.example"], "names": {"Chief Executive": "boss@ours.example"}},
        "people": {"allow": ["billing@supplier.example"]},
        # Tests share a daemon, which must not learn from the forgeries of those that came before.
        "learning": {"self_start": False},
        **more,
    }


def letter(author, body="Hello.", headers=""):
    return f"From: {author}\nTo: reader@ours.example\nSubject: Hello\n{headers}\n{body}\n".replace(
        "\n", "\r\n"
    ).encode()


@pytest.fixture(scope="module")
def dns():
    with (
        Rbldnsd(LISTS) as lists,
        DnsServer(ZONE, lists, failing=["broken.example"]) as server,
        Forwarder(server) as counting,
    ):
        yield counting


@pytest.fixture(scope="module")
def daemon(dns, tmp_path_factory):
    ports = {name: free_port() for name in ("milter", "spamd")}
    options = [f"--{name}=127.0.0.1:{port}" for name, port in ports.items()]
    with Daemon(tmp_path_factory.mktemp("daemon"), *options, config=settings(dns)) as daemon:
        vars(daemon).update(ports)
        yield daemon


def by_proxy(daemon, raw, client=STRANGER, sender="a@other.example"):
    before = set((daemon.maildir / "new").iterdir())
    with Client(daemon.port) as connection:
        connection.ask(f"XFORWARD ADDR={client} HELO=bank.example")
        assert connection.send(raw, sender).startswith("250")
    [file] = set((daemon.maildir / "new").iterdir()) - before
    return file.read_bytes()


def by_milter(daemon, raw, client=STRANGER, sender="a@other.example", **envelope):
    with MilterClient(daemon.milter) as connection:
        connection.tell(b"C", b"host\0" + b"4\0\x19%b\0" % client.encode())
        connection.tell(b"H", b"bank.example\0")
        return edited(raw, connection.send(raw, sender=sender, **envelope))


def as_delivered(raw, client, sender):
    trace = (
        f"Return-Path: <{sender}>\r\nReceived: from bank.example (unknown [{client}]) by mx with ESMTP\r\n"
    )
    return trace.encode() + raw


def by_spamd(daemon, raw, client=STRANGER, sender="a@other.example"):
    return ask(daemon.spamd, request("PROCESS", as_delivered(raw, client, sender))).partition(b"\r\n\r\n")[2]


def rule_of(marked):
    verdict, rule = re.match(rb"X-Mailguard: (\w+);[^\n]*?(?:; rule=([\w-]+)|\r\n)", marked).groups()
    return (rule or verdict).decode()


def results_of(marked):
    [value] = re.findall(rb"(?im)^Authentication-Results: mx.ours.example;(.*)", marked)
    return value.decode()


FORGED = letter("a@bank.example")
ALTERED = BANK.sign(FORGED) + b"A list's footer.\r\n"
LOOK_ALIKE = base64.b64encode("CHIЕF Exеcutive".encode()).decode()
HTML = "Content-Type: text/html\n"
CASES = {
    "signed": (BANK.sign(FORGED), {}, "untrained", "dmarc=pass header.from=bank.example"),
    "by SPF": (
        FORGED,
        {"client": GOOD, "sender": "a@bank.example"},
        "untrained",
        "spf=pass smtp.mailfrom=bank",
    ),
    "bounce": (FORGED, {"client": GOOD, "sender": ""}, "untrained", "spf=pass smtp.helo=bank.example"),
    "p=reject": (FORGED, {"sender": "a@bank.example"}, "dmarc", "spf=fail"),
    "p=quarantine": (letter("a@shop.example"), {}, "dmarc", "dmarc=fail"),
    "p=none": (letter("a@lax.example"), {}, "untrained", "dmarc=fail"),
    "another's signature": (OTHER.sign(FORGED), {}, "dmarc", "dkim=pass header.d=other.example"),
    "two authors": (OTHER.sign(letter("a@other.example, a@bank.example")), {}, "dmarc", "dmarc=fail"),
    "forger's DNS fails": (FORGED, {"sender": "a@broken.example"}, "dmarc", "spf=temperror"),
    "author's DNS fails": (letter("a@broken.example"), {}, "untrained", "dmarc=temperror"),
    "altered": (ALTERED, {}, "dmarc", "dkim=fail"),
    "trusted seal": (LIST.seal(ALTERED), {}, "untrained", "arc=pass"),
    "trusted seal on a forgery": (LIST.seal(FORGED, "dmarc=fail"), {}, "dmarc", "arc=pass"),
    "stranger's seal": (OTHER.seal(ALTERED), {}, "dmarc", "arc=pass"),
    "own host": (FORGED, {"client": "127.0.0.1"}, "untrained", "^(?!.*spf=)"),
    "unlisted relay": (FORGED, {"client": "10.0.0.5"}, "untrained", "^(?!.*spf=)"),
    "listed client": (letter("a@other.example"), {"client": LISTED}, "listed-client", "=listed"),
    "listed sender": (letter("a@other.example"), {"sender": "a@pills.example"}, "listed-domain", "=listed"),
    "listed link": (letter("a@other.example", "See www.pills.example."), {}, "listed-domain", "=listed"),
    "disguised link": (
        letter("a@other.example", '<a href="http://bank.example@x.pi%6Cls&#46;example:80/">Hi</a>', HTML),
        {},
        "listed-domain",
        "=listed",
    ),
    "own domain": (letter("a@hr.ours.example"), {}, "own-domain", "=forged"),
    "own domain, signed": (OURS.sign(letter("a@ours.example")), {}, "untrained", "dkim=pass"),
    "own domain, by a trusted list": (LIST.seal(letter("a@ours.example")), {}, "untrained", "arc=pass"),
    "name": (
        OTHER.sign(letter(f"=?utf-8?b?{LOOK_ALIKE}?= <a@other.example>")),
        {},
        "protected-name",
        "=forged",
    ),
    "name, own address": (
        OURS.sign(letter("Chief Executive <Boss+a@ours.example>")),
        {},
        "untrained",
        "dkim=pass",
    ),
    "allowed": (
        letter("billing@supplier.example", "www.pills.example"),
        {"client": GOOD, "sender": "a@bounce.supplier.example"},
        "allow-address",
        "spf=pass",
    ),
    "allowed, but forged": (
        b"Authentication-Results: MX.ours.example; dkim=pass header.d=supplier.example\r\n"
        + letter("billing@supplier.example"),
        {},
        "untrained",
        "dkim=none",
    ),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("front_end", [by_proxy, by_milter, by_spamd])
def test_the_verdict_and_the_header(daemon, front_end, case):
    raw, envelope, rule, result = CASES[case]
    marked = front_end(daemon, raw, **envelope)
    assert rule_of(marked) == rule and re.search(result, results_of(marked))


def test_the_pipe_reads_the_client_from_received_or_skips_spf(daemon):
    def filtered(raw):
        return mailguard(
            "filter", "--config", daemon.config_file, "--state-dir", daemon.state_dir, stdin=raw
        ).stdout

    assert rule_of(filtered(as_delivered(FORGED, STRANGER, "a@bank.example"))) == "dmarc"
    # Neither the sender's own Return-Path nor a Received line below an unreadable one is believed.
    for top in (b"Received: from a (a [198.51.100.1]) by mx\r\n", b"Received: from somewhere by mx\r\n"):
        marked = filtered(top + as_delivered(FORGED, GOOD, "a@bank.example"))
        assert rule_of(marked) == "untrained" and "spf=" not in results_of(marked)


@pytest.mark.parametrize("case", ["signed", "p=reject", "listed link", "own domain", "name", "allowed"])
def test_a_delivered_copy_is_explained_and_learned_as_it_was_judged_without_the_network(
    daemon, dns, case, tmp_path
):
    raw, envelope, rule, _ = CASES[case]
    delivered = by_proxy(daemon, raw, **envelope)
    where, mail_id = ("--config", daemon.config_file), re.search(rb"id=(\w+)", delivered)[1].decode()
    site = Site(tmp_path, **{**settings(dns), "state_dir": str(daemon.state_dir)})

    def recorded_passages():
        with open_history(site.config, create=True) as history:
            return history.text(mail_id)[1]

    wait_until(recorded_passages)
    asked = len(dns.queries)
    [explained] = json_lines("explain", "-", *where, "--state-dir", tmp_path, stdin=delivered)
    [entry] = json_lines("history", mail_id, *where, "--state-dir", daemon.state_dir)
    assert explained["rule"] == entry["rule"] == rule
    outcomes = [
        sorted((one["check"], one["outcome"]) for one in each["checks"]) for each in (explained, entry)
    ]
    assert outcomes[0] == outcomes[1] and all(one["sentence"].endswith(".") for one in entry["checks"])
    assert sorted(Material.of(delivered, site.config).passages) == sorted(recorded_passages())
    assert len(dns.queries) == asked


def test_a_forgery_is_refused_only_with_other_evidence(dns, tmp_path):
    with (
        Daemon(tmp_path, config=settings(dns, filter={"reject_above": 0.99})) as daemon,
        Client(daemon.port) as client,
    ):
        for address, code in [(STRANGER, "250"), (LISTED, "550")]:
            client.ask(f"XFORWARD ADDR={address}")
            assert client.send(FORGED).startswith(code)


def test_with_the_resolver_silent_mail_is_judged_on_its_words(tmp_path):
    site = Site(tmp_path / "site").trained()
    with (
        SilentServer() as silent,
        Daemon(tmp_path, config=settings(silent, 0.2), state_dir=site.state) as daemon,
    ):
        for label in ("ham", "spam"):
            marked = by_proxy(
                daemon, BANK.sign(sample(label, 99).replace(b"sender@example.org", b"a@ours.example"))
            )
            assert rule_of(marked) == label and "dmarc=temperror" in results_of(marked)


def test_a_flood_of_signatures_and_links_costs_few_queries(daemon, dns):
    links = "\n".join(f"http://host{number}.example/" for number in range(10_000))
    decoys = b"".join(
        b"DKIM-Signature: v=1; a=rsa-sha256; d=d%d.example; s=s; h=from; bh=AAAA; b=AAAA\r\n" % n
        for n in range(1000)
    )
    asked = len(dns.queries)
    marked = by_proxy(daemon, decoys + BANK.sign(letter("a@bank.example", links)))
    assert "dmarc=pass" in results_of(marked) and len(dns.queries) - asked < 60


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"checks": {"authentication": False}, "people": {"allow": ["a@example.org"]}}, "needs checks.auth"),
        ({"checks": {"authentication": False}, "protect": {"domains": ["example.org"]}}, "needs checks.auth"),
        ({"checks": {"client_lists": ["zen"]}}, "a list's zone"),
        ({"dns": {"servers": ["127.0.0.1:dns"]}}, "an IP address"),
        ({"protect": {"names": {"boss@example.org": "Chief Executive"}}}, "a mail address"),
    ],
)
def test_settings_that_could_not_work_are_refused(tmp_path, config, cause):
    with pytest.raises(MailguardError, match=cause):
        Site(tmp_path, **config)
