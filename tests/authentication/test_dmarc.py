import asyncio

import pytest
import uvloop

from mailguard.authentication.dmarc import MAX_QUERIES, check_dmarc, fetch_policy
from mailguard.authentication.dmarc_record import select_record
from mailguard.authentication.dns import Resolver
from tests.support.dns import DnsServer, Forwarder, SilentServer, txt

RECORDS = {
    "shop.example": "p=reject; sp=quarantine",
    "own.shop.example": "p=none; sp=reject",
    "apart.shop.example": "p=none; psd=n",
    "strict.example": "p=reject; adkim=s",
    "strictspf.example": "p=reject; aspf=s",
    "np.example": "p=none; np=reject",
    "trial.example": "p=reject; sp=quarantine; t=y",
    "bank.example": "p=reject; sp=quarantine; psd=y",
    "first.bank.example": "p=none",
    "typo.example": "p=rejct",
    "reports.example": "p=reject; sp=rejct; rua=mailto:a@reports.example",
    "mail.bare.example": "p=none",
    "sub.parent.example": "p=reject",
    "strict.parent.example": "p=reject; adkim=s",
    "ann.github.io": "p=reject",
    **{f"pct{share}.example": f"p=quarantine; pct={share}" for share in (0, 10, 50, 100)},
    "kept.lame.example": "p=reject",
}
ZONE = {f"_dmarc.{domain}": txt("v=DMARC1; " + tags) for domain, tags in RECORDS.items()} | {
    "_dmarc.twice.shop.example": [txt("v=DMARC1; p=none"), txt("v=DMARC1; p=reject")],
    "_dmarc.mixed.example": [txt("v=spf1 -all"), txt("v=DMARC1; p=reject")],
    "real.np.example": "MX 1 mx.example.",
}
DEEP = "a.b.c.d.e.f.g.h.i.j.shop.example"


@pytest.fixture(scope="module")
def server():
    failing = ["_dmarc.lame.example", "down.shop.example", "down.example"]
    with DnsServer(ZONE, failing=failing) as server:
        yield server


def check(server, author, spf=("none", ""), dkim=(), unsure=(), seconds=10):
    async def one():
        resolver = Resolver([server.address])
        try:
            return await check_dmarc(resolver.lookups(seconds, MAX_QUERIES), author, *spf, dkim, unsure)
        finally:
            resolver.close()

    return uvloop.run(one())


@pytest.mark.parametrize(
    ("author", "result", "organization", "policy"),
    [
        ("Shop.Example.", "fail", "shop.example", "reject"),
        ("news.shop.example", "fail", "shop.example", "quarantine"),
        ("own.shop.example", "fail", "shop.example", "none"),
        ("x.own.shop.example", "fail", "shop.example", "quarantine"),
        ("x.apart.shop.example", "fail", "apart.shop.example", "none"),
        ("twice.shop.example", "fail", "shop.example", "quarantine"),
        (DEEP, "fail", "shop.example", "quarantine"),
        ("a." * 118 + "shop.example", "fail", "shop.example", "quarantine"),
        ("mixed.example", "fail", "mixed.example", "reject"),
        ("real.np.example", "fail", "np.example", "none"),
        ("unreal.np.example", "fail", "np.example", "reject"),
        ("trial.example", "fail", "trial.example", "quarantine"),
        ("x.trial.example", "fail", "trial.example", "none"),
        ("pct0.example", "fail", "pct0.example", "none"),
        ("pct10.example", "fail", "pct10.example", "none"),
        ("pct50.example", "fail", "pct50.example", "quarantine"),
        ("pct100.example", "fail", "pct100.example", "quarantine"),
        ("bank.example", "fail", "bank.example", "reject"),
        ("x.first.bank.example", "fail", "first.bank.example", "none"),
        ("x.second.bank.example", "fail", "second.bank.example", "quarantine"),
        ("reports.example", "fail", "reports.example", "none"),
        ("typo.example", "permerror", "typo.example", ""),
        ("www.nothing.co.uk", "none", "nothing.co.uk", ""),
        ("down.shop.example", "temperror", "down.shop.example", ""),
        ("kept.lame.example", "fail", "kept.lame.example", "reject"),
        ("", "permerror", "", ""),
        ("a\r\nb.example", "permerror", "", ""),
    ],
)
def test_which_policy_applies(server, author, result, organization, policy):
    found = check(server, author)
    assert (found.result, found.organizational_domain, found.policy) == (result, organization, policy)
    assert not found.is_aligned


@pytest.mark.parametrize(
    ("author", "evidence", "result", "is_aligned"),
    [
        ("shop.example", {"dkim": ["other.example", "SHOP.example"]}, "pass", True),
        ("shop.example", {"spf": ("pass", "bounce.shop.example")}, "pass", True),
        ("own.shop.example", {"dkim": ["news.shop.example"]}, "pass", True),
        ("shop.example", {"spf": ("softfail", "shop.example")}, "fail", False),
        ("shop.example", {"dkim": ["myshop.example", "example", "apart.shop.example"]}, "fail", False),
        ("apart.shop.example", {"dkim": ["shop.example"]}, "fail", False),
        ("second.bank.example", {"dkim": ["third.bank.example", "bank.example"]}, "fail", False),
        ("bank.example", {"dkim": ["first.bank.example"]}, "fail", False),
        ("strict.example", {"dkim": ["x.strict.example"]}, "fail", False),
        ("strict.example", {"spf": ("pass", "x.strict.example")}, "pass", True),
        ("strictspf.example", {"spf": ("pass", "x.strictspf.example")}, "fail", False),
        ("strictspf.example", {"spf": ("pass", "strictspf.example")}, "pass", True),
        # A record on a subdomain alone.
        ("sub.parent.example", {"dkim": ["parent.example"]}, "pass", True),
        ("sub.parent.example", {"spf": ("pass", "bounce.parent.example")}, "pass", True),
        ("strict.parent.example", {"dkim": ["parent.example"]}, "fail", False),
        ("ann.github.io", {"dkim": ["bob.github.io", "github.io"]}, "fail", False),
        # A temporary error counts only for a domain that could have aligned.
        ("shop.example", {"unsure": ["x.shop.example"]}, "temperror", False),
        ("shop.example", {"spf": ("temperror", "shop.example")}, "temperror", False),
        ("shop.example", {"dkim": ["down.shop.example"]}, "temperror", False),
        ("shop.example", {"spf": ("temperror", "shop.example"), "dkim": ["x.shop.example"]}, "pass", True),
        ("shop.example", {"spf": ("temperror", "evil.example"), "unsure": ["evil.example"]}, "fail", False),
        ("shop.example", {"dkim": ["down.example"]}, "fail", False),
        ("strict.example", {"unsure": ["x.strict.example"]}, "fail", False),
        ("kept.lame.example", {"dkim": ["kept.lame.example"]}, "pass", True),
        ("kept.lame.example", {"dkim": ["lame.example"]}, "temperror", False),
        # Without a record.
        ("bare.example", {"dkim": ["bare.example"]}, "none", True),
        ("bare.example", {"spf": ("pass", "bounce.bare.example")}, "none", True),
        ("bare.example", {"dkim": ["mail.bare.example"]}, "none", True),
        ("kim.github.io", {"dkim": ["bob.github.io", "github.io"]}, "none", False),
        ("github.io", {"dkim": ["bob.github.io"]}, "none", False),
    ],
)
def test_alignment(server, author, evidence, result, is_aligned):
    found = check(server, author, **evidence)
    assert (found.result, found.is_aligned) == (result, is_aligned)


def test_a_walk_takes_eight_queries_however_many_strangers_sign(server):
    with Forwarder(server) as counter:
        found = check(counter, DEEP, dkim=[f"{number}.example" for number in range(1000)])
        asked = {name for name, _ in counter.queries}
    assert asked == {f"_dmarc.{DEEP}"} | {"_dmarc." + DEEP.split(".", cut)[-1] for cut in range(5, 12)}
    assert str(found.reason) == (
        f"Neither SPF nor DKIM shows that the message is from {DEEP}. "
        "The DMARC record of shop.example asks that such mail be treated as suspicious."
    )


def test_slow_answers_travel_side_by_side(server):
    with Forwarder(server, delay=0.2) as slow:
        assert check(slow, DEEP, dkim=["q.r.s.t.u.v.shop.example"], seconds=2).result == "pass"


def test_the_record_is_fetched_while_other_checks_use_up_the_time(server):
    async def scenario():
        lookups = Resolver([server.address]).lookups(0.3, MAX_QUERIES)
        assert await fetch_policy(lookups, "shop.example")
        await asyncio.sleep(0.35)
        return await check_dmarc(lookups, "shop.example", "temperror", "evil.example", [])

    assert uvloop.run(scenario()).result == "fail"


def test_silence_is_a_temporary_error():
    with SilentServer() as silent:
        assert check(silent, "shop.example", seconds=0.05).result == "temperror"


@pytest.mark.parametrize(
    ("text", "policy"),
    [
        (b"v = DMARC1 ;P = Reject;", "reject"),
        (b"v=DMARC1; p=reject; pct=0; adkim=?; stray; \xff", "reject"),
        (b"v=DMARC1; rua=mailto:a@example.org", "none"),
        (b"v=dmarc1; p=reject", None),
        (b"v=DMARC10; p=reject", None),
        (b"p=reject; v=DMARC1", None),
    ],
)
def test_records_as_they_are_written(text, policy):
    record = select_record([text])
    assert (record and record.is_usable and record.policy) == policy
