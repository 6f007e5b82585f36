"""Who gets a signature, and what it covers."""

import random
import re
from types import SimpleNamespace

import pytest
import yaml

from mailguard.authentication.signed_message import BodyHasher, hash_body
from mailguard.config import load_config
from mailguard.core.envelope import UNNAMED_LOGIN, Envelope
from mailguard.delivery.notices import NoticeError, send_notice
from mailguard.filter.checks.check import Mail
from mailguard.filter.signing import signing_of
from mailguard.message.lines import has_long_line, with_short_lines
from tests.support.command import mailguard
from tests.support.daemon import Daemon
from tests.support.dns import DnsServer, txt
from tests.support.mail import GTUBE
from tests.support.milter import MilterClient, edited
from tests.support.network import free_port
from tests.support.sink import Sink
from tests.support.site_keys import damage_keys, give_keys
from tests.support.smtp import Client
from tests.support.verifiers import seals, signed_by, verifies

ANN, PICKY, PRINTER = "ann@a.test", "picky@a.test", "192.0.2.8"
SIGNED = ["a.test"] * 2
SITE = {
    "signing": {
        "domains": ["a.test", "b.test", "shop.a.test"],
        "logins": {"app": "b.test", "@realm.test": "a.test"},
        "networks": [PRINTER],
    },
    "people": {"aliases": {"ann": ANN, "sales@b.test": ANN}},
}


def letter(author=ANN, headers="", body="Hello"):
    return f"{headers}From: {author}\r\nDate: today\r\nSubject: News\r\n\r\n{body}\r\n".encode()


def hop(client, login=""):
    clause = f"(Authenticated sender: {login}) by mx with ESMTPSA" if login else "by mx with ESMTP"
    return f"Received: from pc (unknown [{client}]) {clause} id 1; today\r\n"


def configured(folder, settings):
    (file := folder / "site.yaml").write_text(yaml.safe_dump({"state_dir": str(folder), **settings}))
    return load_config(file)


def domain_for(config, raw, login="", client=PRINTER):
    signing = signing_of(Mail(Envelope(client=client, login=login, can_sign=True), raw), config)
    return signing.domain if signing else None


@pytest.mark.parametrize(
    ("login", "author", "domain"),
    [
        ("Ann@A.test", "Boss <boss@A.TEST>", "a.test"),
        (ANN, "news@lists.a.test", "a.test"),
        (ANN, "ann@shop.a.test", None),
        ("bob@lists.a.test", "boss@a.test", None),
        (ANN, "ann@nota.test", None),
        (ANN, "boss@b.test", None),
        (ANN, "sales+x@b.test", "b.test"),
        ("bob@a.test", "sales@b.test", None),
        ("ann", "boss@a.test", "a.test"),
        ("bob", "bob@a.test", None),
        ("app", "x@b.test", "b.test"),
        ("app", "x@a.test", None),
        ("bob@realm.test", "bob@a.test", "a.test"),
        (ANN, "ann@a.test, bob@a.test", "a.test"),
        (ANN, "ann@a.test, boss@b.test", None),
        (ANN, '"ann@a.test" <boss@b.test>', None),
        (ANN, "ann@a.test\r\nFrom : boss@b.test", None),
        (ANN, "nobody:;", None),
    ],
)
def test_what_a_login_may_use(tmp_path, login, author, domain):
    assert domain_for(configured(tmp_path, SITE), letter(author), login) == domain


def test_a_system_account_may_use_the_only_domain(tmp_path):
    config = configured(tmp_path, {"signing": {"domains": ["a.test"]}})
    logins = "bob", "bob@b.test", UNNAMED_LOGIN
    assert [domain_for(config, letter(), login) for login in logins] == ["a.test", None, None]
    assert domain_for(config, letter(), client="127.0.0.1") is None
    config = configured(tmp_path, {"signing": {"domains": ["a.test"], "logins": {"*": "a.test"}}})
    assert {domain_for(config, letter(), login) for login in logins} == {"a.test"}


@pytest.mark.parametrize(
    ("domains", "login", "author", "is_signed"),
    [
        (["a.test", "b.test"], "nils", "news@b.test", True),
        (["a.test", "b.test"], "nils", ANN, False),
        (["a.test"], "nils", ANN, False),
        (["a.test"], "nils", "boss@south.a.test", False),
        (["a.test"], "root", ANN, True),
        (["a.test"], "root", "boss@south.a.test", False),
        (["a.test"], ANN, "boss@south.a.test", False),
        (["a.test"], "sue@south.a.test", "boss@south.a.test", True),
        (["b.test"], "root", "boss@b.test", False),
    ],
)
def test_no_login_signs_as_another_tenant(tmp_path, domains, login, author, is_signed):
    tenants = {"north": {"domains": ["b.test"], "logins": ["nils"]}, "south": {"domains": ["south.a.test"]}}
    config = configured(tmp_path, {"signing": {"domains": domains}, "tenants": tenants})
    assert bool(domain_for(config, letter(author), login)) == is_signed


@pytest.mark.parametrize(
    ("headers", "domain"),
    [
        ("", "a.test"),
        (hop(PRINTER) + hop("127.0.0.1"), "a.test"),
        (hop("203.0.113.5"), None),
        (hop("203.0.113.5") + hop("203.0.113.6", ANN), None),
        (hop("203.0.113.5", ANN), "a.test"),
        (hop("127.0.0.1", "eve@b.test"), None),
        ("X-Mailguard: ham\r\n", None),
    ],
)
def test_what_a_named_network_may_pass_on(tmp_path, headers, domain):
    assert domain_for(configured(tmp_path, SITE), letter(headers=headers)) == domain


def test_a_body_hashes_alike_in_any_chunks():
    chance = random.Random(0)
    for _ in range(500):
        body, hasher, step = bytes(chance.choices(b"a \t\r\n\n", k=20)), BodyHasher(), chance.randint(1, 5)
        for at in range(0, len(body), step):
            hasher.add(body[at : at + step])
        assert hasher.finish() == hash_body(body, 0, relaxed=True).digest


def test_folding_adds_only_white_space_and_only_to_long_lines():
    chance = random.Random(0)
    for _ in range(300):
        sizes = chance.choices([0, 5, 499, 997, 998, 999, 1995, 1996, 3000], k=3)
        lines = ["".join(chance.choices(chance.choice(["x", "ü", "x€", "abc "]), k=size)) for size in sizes]
        body = "\r\n".join(lines).encode() + chance.choice([b"", b"\r\n"])
        folded = with_short_lines(body, 0)
        assert max(map(len, folded.split(b"\r\n"))) <= 998
        assert "".join(folded.decode().split()) == "".join(body.decode().split())
        assert has_long_line(body) == (folded != body) == (max(map(len, body.split(b"\r\n"))) > 998)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder, milter = tmp_path_factory.mktemp("site"), free_port()
    records = give_keys(folder / "state", "a.test", "damaged.test")
    damage_keys(folder / "state", "damaged.test")
    with Sink() as sink, DnsServer({name: txt(value) for name, value in records.items()}) as dns:
        config = {
            "server": {"milter": f"127.0.0.1:{milter}"},
            "dns": {"servers": [dns.address]},
            "limits": {"message_bytes": 300_000},
            "filter": {"subject_tag": "[SPAM]"},
            "protect": {"domains": ["a.test"]},
            "rules": [{"name": "picky", "recipient": PICKY, "action": "spam"}],
            "signing": {
                "domains": ["a.test", "new.test", "damaged.test"],
                "networks": PRINTER,
                "seal": "a.test",
            },
        }
        with Daemon(folder, relay=sink.port, config=config) as daemon:
            yield SimpleNamespace(daemon=daemon, sink=sink, milter=milter, records=records, config=config)


@pytest.fixture
def site(running):
    running.sink.messages.clear()
    return running


def ask_milter(site, raw, client=PRINTER, **envelope):
    with MilterClient(site.milter) as milter:
        milter.tell(b"C", b"pc\0" + b"4\0\x19%b\0" % client.encode())
        return milter.send(raw, **envelope)


def ask_proxy(site, raw, client=PRINTER, **envelope):
    with Client(site.daemon.port) as proxy:
        proxy.ask(f"XFORWARD ADDR={client} HELO=pc.example")
        return proxy.send(raw, **envelope)


def by_milter(site, raw, *arguments, **envelope):
    return edited(raw, ask_milter(site, raw, *arguments, **envelope))


def by_proxy(site, raw, *arguments, **envelope):
    assert ask_proxy(site, raw, *arguments, **envelope).startswith("250")
    return site.sink.messages.pop().data


by_both = pytest.mark.parametrize("through", [by_milter, by_proxy])


@by_both
def test_a_replay_can_add_nothing_but_a_list_can(site, through):
    signed = through(site, letter())
    assert signed_by(signed, site.records) == SIGNED and b"[SPAM]" not in signed
    assert re.findall(rb" a=(\w+)-sha256", signed) == [b"rsa", b"ed25519"]
    for name in (b"Subject", b"To", b"Cc", b"Date", b"Reply-To", b"Content-Type"):
        assert not verifies(name + b": x\r\n" + signed, site.records)
    assert verifies(b"Sender: x\r\nList-Id: x\r\nMessage-ID: <x>\r\n" + signed, site.records)


@by_both
def test_each_copy_is_signed_after_its_tag(site, through):
    copies = [through(site, letter(), recipients=[ANN, PICKY]), site.sink.messages.pop().data]
    assert sorted(b"Subject: [SPAM] News" in copy for copy in copies) == [False, True]
    assert [signed_by(copy, site.records) for copy in copies] == [SIGNED] * 2


@by_both
def test_unsigned_without_a_key_in_dns_or_one_from(site, through):
    for raw, cause in (
        (letter("ann@new.test"), "new.test has no key in use"),
        (letter(headers=f"From: {ANN}\r\n"), "it needs exactly one From field"),
        (letter(headers="From: ann@else.test\r\n"), "its From does not name one domain"),
        (letter("nobody:;"), "its From does not name one domain"),
        (letter(headers="Not a name: x\r\n"), "its header is malformed"),
    ):
        before = site.daemon.log.count(line := f"is not signed: {cause}")
        assert b"DKIM-Signature" not in through(site, raw)
        site.daemon.wait_for_log(line, before + 1)


def test_deferred_if_the_keys_cannot_be_read(site):
    raw = letter("ann@damaged.test")
    assert ask_proxy(site, raw).startswith("451 4.3.5") and not site.sink.messages
    for login in ("", "ann@damaged.test"):
        assert ask_milter(site, raw, login=login) == [
            (b"y", b"451 4.3.5 Cannot sign the message, try again later\0")
        ]


@by_both
def test_seals_make_a_chain_and_a_broken_one_gets_no_more(site, through):
    once = through(site, letter(body=GTUBE), "203.0.113.5")
    assert seals(once, site.records) == ("pass", 1) and b"DKIM-Signature" not in once
    assert re.search(rb"ARC-Authentication-Results: i=1; .*spf=none", once) and b"[SPAM]" in once
    assert seals(through(site, once, "203.0.113.6"), site.records) == ("pass", 2)
    assert through(site, once + b"More\r\n", "203.0.113.6").count(b"ARC-Seal") == 1
    assert b"ARC-Seal" not in through(site, letter("ann@other.test"), "127.0.0.1")


def test_mail_that_is_too_large_to_keep_is_signed(site):
    large = letter(body="Some  words \r\n" * 50_000)
    try:
        site.daemon.reload(site.config | {"rules": []})
        assert signed_by(by_milter(site, large, login=ANN), site.records) == SIGNED
        site.daemon.reload(site.config | {"filter": {"mode": "observe"}})
        for raw in (letter(), large):
            assert signed_by(by_milter(site, raw), site.records) == SIGNED
        assert by_milter(site, large, "203.0.113.5") == large
    finally:
        site.daemon.reload(site.config)


def test_notices_are_signed_or_wait(tmp_path):
    records = give_keys(tmp_path, "a.test")
    with Sink() as sink:
        config = configured(
            tmp_path, SITE | {"server": {"relay": f"127.0.0.1:{sink.port}", "postmaster": ANN}}
        )
        send_notice(config, PICKY, "Grüße", "Text", "<p>Text</p>")
        assert signed_by(sink.messages.pop().data, records) == SIGNED
        damage_keys(tmp_path, "a.test")
        with pytest.raises(NoticeError) as raised:
            send_notice(config, PICKY, "Hello", "Text")
        assert raised.value.is_worth_retrying and not sink.messages


@pytest.mark.parametrize(
    ("listener", "note"),
    [("spamd", "no listener can sign"), ("lmtp", "server.lmtp cannot sign"), ("listen", "Before the queue")],
)
def test_config_check_says_where_nothing_is_signed(tmp_path, listener, note):
    configured(tmp_path, SITE | {"server": {listener: "127.0.0.1:1"}})
    assert note in mailguard("config", "check", tmp_path / "site.yaml").stdout.decode()
