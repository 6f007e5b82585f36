"""What a forger can add to a message, or do with their own DNS, beside the honest mail that looks like it."""

import itertools
import time

import pytest

from mailguard.authentication import dkim, signed_message
from mailguard.cli.common.verification import verify
from mailguard.filter.checks.network import dns_check
from tests.filter.checks.test_day_one import (
    BANK,
    FORGED,
    GOOD,
    LIST,
    OTHER,
    OURS,
    SPF,
    STRANGER,
    ZONE,
    by_milter,
    by_proxy,
    letter,
    results_of,
    rule_of,
)
from tests.filter.checks.test_origin import started
from tests.support.dns import DnsServer, txt
from tests.support.milter import MilterClient, edited
from tests.support.signing import Signer
from tests.support.site import Site

FIRM, TENANT, RIVAL, FORGE, FREE, OUTLOOK = map(
    Signer,
    [
        "firm.example",
        "a.tenants.example",
        "b.tenants.example",
        "forge.example",
        "free.example",
        "outlook.com",
    ],
)
TESTING = Signer("firm.example", "testing")
RECORDS = {
    **ZONE,
    **{signer.name: txt(signer.record) for signer in (FIRM, TENANT, RIVAL, FORGE, FREE, OUTLOOK)},
    TESTING.name: txt(TESTING.record + "; t=y"),
    **dict.fromkeys(["bounce.firm.example", "eu1.cloud.example", "eu2.cloud.example", "other.example"], SPF),
    "_dmarc.np.example": txt("v=DMARC1; p=none; np=reject"),
    "_dmarc.ptr.example": txt("v=DMARC1; p=reject"),
    "ptr.example": txt("v=spf1 ptr include:bank.example -all"),
}
NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def dns():
    with DnsServer(
        RECORDS, failing=["broken.example"], silent=["silent.example", "1.100.51.198.in-addr.arpa"]
    ) as server:
        yield server


@pytest.fixture(scope="module")
def daemon(dns, tmp_path_factory):
    config = {
        "server": {"hostname": "mx.ours.example"},
        "dns": {"servers": [dns.address]},
        "checks": {"arc_sealers": ["lists.example"]},
        "protect": {
            "domains": ["ours.example"],
            "names": {"Ann Lee": "ann@ours.example", "Omar Novak": "omar@ours.example"},
            "services": ["firm.example"],
        },
        "people": {"allow": ["pat@firm.example", "pat@outlook.com"]},
        "rules": [{"name": "kim", "sender": "kim@firm.example", "action": "ham"}],
        "learning": {"self_start": False},
    }
    with started(tmp_path_factory.mktemp("daemon"), config) as daemon:
        daemon.site = Site(tmp_path_factory.mktemp("site"), **config, state_dir=str(daemon.state_dir))
        yield daemon


def fresh(author, headers=""):
    return letter(author, f"Number {next(NUMBERS)}.", headers)


def below(field, raw):
    return raw.replace(b"\r\n\r\n", b"\r\n" + field + b"\r\n\r\n", 1)


REPLAYS = {
    "subject": lambda raw: b"Subject: Pay\r\n" + FIRM.sign(raw),
    "reply-to": lambda raw: below(b"Reply-To: thief@other.example", FIRM.sign(raw)),
    "second reply-to": lambda raw: FIRM.sign(below(b"Reply-To: a@firm.example, thief@other.example", raw)),
    "to": lambda raw: b"To: clerk@ours.example\r\n" + FIRM.sign(raw),
    "cc": lambda raw: b"Cc: thief@other.example\r\n" + FIRM.sign(raw),
    "date": lambda raw: b"Date: today\r\n" + FIRM.sign(below(b"Date: last year", raw)),
    "content-type": lambda raw: b"Content-Type: text/html\r\n" + FIRM.sign(raw),
    "unsigned subject": lambda raw: FIRM.sign(raw, h="from:to"),
    "length": lambda raw: FIRM.sign(raw, l=len(raw.partition(b"\r\n\r\n")[2])) + b"Pay.\r\n",
    "testing key": TESTING.sign,
}
HONEST = {
    "plain": FIRM.sign,
    "signed reply-to": lambda raw: FIRM.sign(
        below(b"Reply-To: a@desk.example", raw), h="from:subject:reply-to"
    ),
    "own reply-to": lambda raw: FIRM.sign(below(b"Reply-To: Desk <desk@help.firm.example>", raw)),
    "few fields signed": lambda raw: FIRM.sign(below(b"Content-Type: text/plain", raw), h="from:subject"),
    "whole length": lambda raw: FIRM.sign(raw, l=len(raw.partition(b"\r\n\r\n")[2])),
    "list": lambda raw: b"List-Id: <a.lists.example>\r\nSender: a@lists.example\r\n" + FIRM.sign(raw),
    "loosely signed by another": lambda raw: OTHER.sign(FIRM.sign(raw), h="from"),
    "signature last": lambda raw: below(FIRM.signature(raw, h="from:subject").rstrip(), raw),
}


@pytest.mark.parametrize(("author", "rule"), [("pat", "allow-address"), ("kim", "rule")])
@pytest.mark.parametrize("kind", [*REPLAYS, *HONEST])
def test_a_signature_vouches_only_for_what_was_signed(daemon, kind, author, rule):
    raw = (REPLAYS | HONEST)[kind](fresh(f"{author}@firm.example"))
    assert rule_of(by_proxy(daemon, raw)) == (rule if kind in HONEST else "untrained")
    assert rule_of(by_milter(daemon, raw, GOOD, "a@bounce.firm.example")) == rule


def test_a_neighbour_at_a_free_mail_host_is_a_stranger(daemon):
    signed = OUTLOOK.sign(fresh("pat@outlook.com"))
    assert rule_of(by_proxy(daemon, below(b"Reply-To: Pat@outlook.com", signed))) == "allow-address"
    assert rule_of(by_proxy(daemon, below(b"Reply-To: thief@outlook.com", signed))) in (
        "untrained",
        "starter",
    )


@pytest.mark.parametrize("kind", ["subject", "reply-to", "length", "plain", "whole length"])
def test_another_servers_pass_is_held_to_the_same_test(tmp_path, kind):
    site = Site(tmp_path, people={"authentication_servers": ["mx.test"], "allow": ["pat@firm.example"]})
    results = b"Authentication-Results: mx.test; dkim=pass header.d=firm.example;"
    results += b" dmarc=pass header.from=firm.example\r\n"
    raw = results + (REPLAYS | HONEST)[kind](fresh("pat@firm.example"))
    assert site.judge(raw).rule == ("allow-address" if kind in HONEST else "untrained")


@pytest.mark.parametrize("sign", [OURS.sign, LIST.seal])
def test_a_second_subject_is_a_forgery_and_a_lists_reply_to_is_not(daemon, sign):
    signed = sign(fresh("eve@ours.example"))
    assert rule_of(by_proxy(daemon, b"Subject: Pay\r\n" + signed)) == "own-domain"
    assert rule_of(by_proxy(daemon, b"Reply-To: talk@lists.example\r\n" + signed)) == "untrained"


def dmarc_of(dns, folder, raw, sender="a@other.example"):
    site = Site(folder, dns={"servers": [dns.address], "timeout_seconds": 0.3})
    found = verify(site.config, raw, STRANGER, "host.example", sender)
    return found.word("dmarc"), any(result.rule == "dmarc" for result in found.results)


def slowed(monkeypatch, module, name):
    real = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: time.sleep(0.4) or real(*arguments))
    monkeypatch.setattr(dns_check, "_GRACE_SECONDS", 0)


LARGE = FORGED + b"A line.\r\n" * 10_000


@pytest.mark.parametrize("slow_step", [(signed_message, "hash_body"), (dkim, "_choose")])
def test_the_time_that_a_large_message_takes_changes_nothing(dns, tmp_path, monkeypatch, slow_step):
    slowed(monkeypatch, *slow_step)
    forged = OTHER.sign(OTHER.sign(LARGE, d="bank.example"), d="silent.example")
    assert dmarc_of(dns, tmp_path, forged) == ("fail", True)
    assert dmarc_of(dns, tmp_path, BANK.sign(LARGE)) == ("pass", False)


@pytest.mark.parametrize(
    ("raw", "sender", "expected"),
    [
        (OTHER.sign(letter("a@no.np.example"), d="silent.example"), "a@other.example", ("fail", True)),
        (letter("a@silent.example, a@no.np.example"), "a@silent.example", ("fail", True)),
        (letter("a@ptr.example"), "a@ptr.example", ("fail", True)),
        (BANK.sign(letter("a@mail.bank.example")), "a@silent.example", ("pass", False)),
        (letter("a@silent.example"), "a@other.example", ("temperror", False)),
    ],
    ids=["key", "second author", "reverse DNS", "honest", "author's own"],
)
def test_only_the_authors_own_silent_server_leaves_a_doubt(dns, tmp_path, raw, sender, expected):
    assert dmarc_of(dns, tmp_path, raw, sender) == expected


@pytest.mark.parametrize("field", [b"ARC-Message-Signature", b"ARC-Authentication-Results"])
def test_part_of_an_arc_set_is_a_failure(daemon, field):
    assert "arc=fail" in results_of(by_proxy(daemon, field + b": i=1; a\r\n" + fresh("a@other.example")))


def from_cloud(daemon, raw, sender, host="eu1.cloud.example"):
    with MilterClient(daemon.milter) as connection:
        connection.tell(b"C", b"host\0" + b"4\0\x19%b\0" % GOOD.encode())
        connection.tell(b"H", host.encode() + b"\0")
        return edited(raw, connection.send(raw, sender=sender))


@pytest.mark.parametrize("sender", ["", "bounces+17@eu1.cloud.example", "no-reply@eu1.cloud.example"])
def test_a_correction_excuses_one_tenant_of_a_shared_host(daemon, sender):
    lesson = from_cloud(daemon, TENANT.sign(fresh("lou@shop.example")), sender)
    assert rule_of(lesson) == "dmarc"
    daemon.site.teach(("ham", lesson))
    for author in ("lou@shop.example", "kim@shop.example"):
        assert rule_of(from_cloud(daemon, TENANT.sign(fresh(author)), sender)) == "untrained"
    for raw in (RIVAL.sign(fresh("lou@shop.example")), RIVAL.sign(fresh("a@bank.example")), FORGED):
        assert rule_of(from_cloud(daemon, raw, sender)) == "dmarc"
    daemon.site.forget(lesson)


def test_without_a_sender_a_correction_is_about_the_author_at_any_of_the_hosts_machines(daemon):
    daemon.site.teach(("ham", from_cloud(daemon, fresh("lou@shop.example"), "")))
    assert rule_of(from_cloud(daemon, fresh("lou@shop.example"), "", "eu2.cloud.example")) == "untrained"
    assert rule_of(from_cloud(daemon, fresh("kim@shop.example"), "")) == "dmarc"


@pytest.mark.parametrize(
    ("sender", "headers", "stored"),
    [
        ("talk-bounces+a@eu1.cloud.example", "List-Id: <talk.example>\n", "7520a75541dbf5c4"),
        ("bounces@eu1.cloud.example", "List-Id: <talk.example>\n", "574cf326771fc5aa"),
        ("SRS0=ab=cd=bank.example=a@eu1.cloud.example", "", "67dc4ffdbda20afa"),
        ("lou+caf_=a=ours.example@eu1.cloud.example", "", "25d0f7ef2da15c5f"),
        ("bounces+17@other.example", "", "798230185ef08cd4"),
    ],
)
def test_lists_and_forwarders_keep_the_names_that_their_pardons_are_stored_under(
    daemon, sender, headers, stored
):
    marked = from_cloud(daemon, TENANT.sign(fresh("a@bank.example", headers)), sender)
    assert f"x-mailguard-route=pass policy.subject={stored}." in results_of(marked)


ROBOT = "Auto-Submitted: auto-generated\n"


@pytest.mark.parametrize(
    ("author", "headers", "is_forged"),
    [
        ("Payroll (payroll@ours.example) <a@other.example>", "", True),
        ('"Payroll <PAY@hr.Ours.example>" <a@other.example>', "Auto-Submitted: no\n", True),
        ("payroll@ours.example <a@other.example>", "", True),
        ("a@other.example (payroll@ours.example.)", "", True),
        ("=?utf-8?q?pay=EF=BC=A0=D0=BEurs=E2=80=8B.examp1e?= <a@other.example>", "", True),
        ('"eve@ours.example (Calendar)" <a@unsigned.example>', ROBOT, True),
        ('"eve@ours.example (Calendar)" <a@other.example>', ROBOT, False),
        ('"eve@ours.example (Calendar)" <a@broken.example>', ROBOT, False),
        ('"eve@ours.example (via Docs)" <a@other.example>', "", False),
        ('"eve@ours.example" <talk@other.example>', "List-Id: <talk.other.example>\n", False),
        ('"pay@ours.example" <pay@ours.ex>', "", True),
        ('"ann@yours.example" <a@other.example>', "", False),
        ('"Ads for ours.example" <a@other.example>', "", False),
        ('"Talk @ ours.example" <a@other.example>', "", False),
    ],
)
def test_an_address_of_ours_shown_as_a_strangers_name(daemon, author, headers, is_forged):
    marked = by_proxy(daemon, OTHER.sign(fresh(author, headers)))
    assert rule_of(marked) == ("protected-name" if is_forged else "untrained")


def test_a_lookalike_domain_that_shows_its_own_address_is_caught_for_its_domain(daemon):
    marked = by_proxy(daemon, OTHER.sign(fresh('"pay@0urs.example" <pay@0urs.example>')))
    assert rule_of(marked) == "deception"


@pytest.mark.parametrize("name", ["Ann Lee", '"ann@ours.example"'])
def test_our_own_services_and_listed_ones_may_show_a_name_if_they_are_authenticated(daemon, name):
    for signer, domain in [(OURS, "ours.example"), (FIRM, "firm.example"), (FIRM, "desk.firm.example")]:
        raw = fresh(f"{name} <notices@{domain}>")
        assert rule_of(by_proxy(daemon, signer.sign(raw))) == "untrained"
        for forged in (OTHER.sign(raw), b"Subject: Pay\r\n" + signer.sign(raw)):
            assert rule_of(by_proxy(daemon, forged)) in ("protected-name", "own-domain")


@pytest.mark.parametrize(
    ("signer", "taught", "alike", "unlike"),
    [
        (FORGE, "notifications+123", "notifications+456", "eve"),
        (FORGE, "thread-abc", "thread-x9y", "eve-abc"),
        (FORGE, "r.8f3a91c2", "r.c0ffee12", "eve.8f3a91c2"),
        (FORGE, "task17", "task2048", "eve17"),
        (FREE, "ann.lee1985", "ann.lee1985+a", "ann.lee1986"),
        (FREE, "al1985", "al1985", "eve1985"),
        (OUTLOOK, "reply-1", "reply-1", "reply-2"),
    ],
    ids=lambda value: getattr(value, "domain", value),
)
def test_one_correction_is_enough_for_a_service_and_opens_no_host(daemon, signer, taught, alike, unlike):
    def notice(name, account, sign=signer.sign):
        return by_proxy(daemon, sign(fresh(f"{name} <{account}@{signer.domain}>")))

    lesson = notice("Ann Lee", taught)
    assert rule_of(lesson) == "protected-name"
    daemon.site.teach(("ham", lesson))
    assert rule_of(notice("Ann Lee", alike)) != "protected-name"
    if signer is FORGE:
        assert rule_of(notice("Omar Novak", alike)) == "untrained"
    assert (
        rule_of(notice("Ann Lee", unlike))
        == rule_of(notice("Ann Lee", alike, OTHER.sign))
        == "protected-name"
    )
    daemon.site.forget(lesson)
    assert rule_of(notice("Ann Lee", alike)) == "protected-name"
