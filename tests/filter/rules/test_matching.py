"""Which mail each condition matches."""

import base64
import random

import pytest
import yaml

from mailguard.core.envelope import Envelope
from mailguard.core.verdict import CheckResult
from mailguard.filter.checks.check import Mail
from mailguard.filter.rules import searching
from mailguard.filter.rules.searching import Search
from tests.support.files import PROGRAM, with_file, zipped
from tests.support.mail import message, sample
from tests.support.site import Site

HTML = "Content-Type: text/html; charset=utf-8\n"
PASSED = CheckResult("dkim", "pass", "", domain="example.org")


def outcome(site, raw=message(), found=(), **envelope):  # noqa: B008
    """What the site's one rule makes of the message: the check that reports it, or nothing."""
    mail = Mail(Envelope(**envelope), raw, results={"given": found} if found else {})
    return "".join(one.check for one in site.engine.judge(mail).checks if one.outcome == "it")


def with_rule(folder, conditions, action="spam", **settings):
    return Site(folder, rules=[{"name": "it", "action": action, **yaml.safe_load(conditions)}], **settings)


def mail(*arguments, **headers):
    return {"raw": message(*arguments, **headers)}


def encoded(text):
    return f"=?utf-8?b?{base64.b64encode(text.encode()).decode()}?="


def file(name, content):
    return {"raw": with_file(name, content)}


def link(url):
    return mail(f'<a href="{url}">here</a>', headers=HTML)


CASES = [
    ("sender: Sender@Example.ORG", {}, {"raw": b"From: resender@example.org\n\n"}),
    ("sender: far.example", {"sender": "a@mail.far.example"}, {"sender": "a@notfar.example"}),
    ("sender: '*@far.example'", {"sender": "a@far.example"}, {"sender": "a@far.example.net"}),
    ("sender: news-*@far.example", {"sender": "news-7@far.example"}, {"sender": "news@far.example"}),
    (
        "sender: a@far.example",
        {"sender": "SRS0=h=t=far.example=a+x@relay.example"},
        {"sender": "a@x.far.example"},
    ),
    ("sender: bücher.example", {"sender": "a@xn--bcher-kva.example"}, {"sender": "a@bucher.example"}),
    ("sender: .test", {"sender": "a@b.test"}, {"sender": "a.test@contest"}),
    ("sender: <>", {"sender": ""}, {"sender": None}),
    (
        "recipient: ann@example.test",
        {"recipients": ("Ann+a@example.test",)},
        {"recipients": ("bob@example.test",)},
    ),
    (
        "client: [192.0.2.0/24, 192.0.2.7, '2001:db8::/32']",
        {"client": "::ffff:192.0.2.7"},
        {"client": "192.0.3.1"},
    ),
    ("login: '*'", {"login": "ann"}, {}),
    (
        "header: {X-Mailer: ^Bulk é}",
        mail(headers=f"X-Mailer: a\nx-mailer: {encoded('Bulk é')}\n"),
        mail("Bulk é"),
    ),
    ("subject: '(?i)bitcoin'", mail(subject=encoded("Your BitCoin")), mail("bitcoin")),
    ("subject: '(?i)bitcoin'", mail(subject=encoded("ｂit\u200bcoin")), mail(subject="bit coin")),
    ("subject: '(?i)счёт'", mail(subject=encoded("Ваш СЧЁТ")), mail(subject=encoded("сче"))),
    ("subject: 請求書", mail(subject=encoded("今月の請求書です")), mail(subject=encoded("請求"))),
    ("subject: ^a b$", mail(subject="a\n\tb"), mail(subject="A b")),
    ("subject: 'x{2,3}'", mail(headers="Subject: xx\n"), mail(subject="x")),
    ("subject: ^$", {"raw": b"From: a@example.org\n\nHi"}, {}),
    ("text: wire transfer", mail("a wire\n      transfer"), mail(subject="wire transfer")),
    ("text: wire transfer", mail("word " * 20_000 + "wire\n \t transfer" + " more" * 20_000), {}),
    (
        "text: wire transfer",
        mail("w<b>ir</b>e&nbsp;transfer", headers=HTML),
        mail('Hi <p style="display:none">wire transfer</p>', headers=HTML),
    ),
    ("link: far.example", link("https://good.example@WWW.far.example/a"), link("https://far.example.net/")),
    ("attachment: '*.exe'", file("Setup.EXE.", b"text"), file("exe.txt", b"text")),
    ("attachment: .exe", file("photo.jpg", PROGRAM), file("photo.jpg", b"MZ is a word")),
    (
        "attachment: '*.exe'",
        file("a.zip", zipped({"b.zip": zipped({"c.txt": PROGRAM})})),
        file("a.zip", zipped({"c.txt": b"c"})),
    ),
    ("attachment: '*.*.exe'", file("bill.pdf.exe", PROGRAM), file("setup.exe", PROGRAM)),
    ("attachment_type: application/z*", file("a.txt", zipped({"b": b"c"})), file("a.zip", b"text")),
    (
        "attachment_problem: unreadable",
        file("a.zip", zipped({"b": b"c" * 99})[:33]),
        file("a.zip", zipped({"b": b"c"})),
    ),
    ("size_above: 1kB", {"raw": message().ljust(1025)}, {"raw": message().ljust(1024)}),
    ("size_below: 1000", {"raw": message().ljust(999)}, {"raw": message().ljust(1000)}),
    ("check: {dkim: [pass, none]}", {"found": [PASSED]}, {"found": [PASSED._replace(outcome="fail")]}),
    ("{subject: a, text: b}", mail("b", "a"), mail("c", "a")),
    ("all: [subject: a, subject: b]", mail(subject="ba"), mail(subject="a")),
    ("any: [subject: a, text: b]", mail("b", "c"), mail("c", "c")),
    ("not: {subject: a, text: b}", mail("c", "a"), mail("b", "a")),
    ("not: [subject: a, text: b]", mail("c", "c"), mail("c", "a")),
]


@pytest.mark.parametrize(("conditions", "matching", "other"), CASES, ids=[case[0] for case in CASES])
def test_a_condition_tells_two_messages_apart(tmp_path, conditions, matching, other):
    site = with_rule(tmp_path, conditions)
    assert (outcome(site, **matching), outcome(site, **other)) == ("rule", "")


def test_a_recipient_is_known_by_their_aliases(tmp_path):
    people = {"aliases": {"sales@example.test": "ann@example.test"}}
    site = with_rule(tmp_path, "recipient: ann@example.test", people=people)
    assert outcome(site, recipients=("sales@example.test",)) == "rule"


def test_a_score_is_that_of_the_words_and_is_unknown_until_trained(tmp_path):
    site = with_rule(tmp_path, "score_below: 0.5")
    assert outcome(site) == "unjudged"
    site.trained()
    assert [outcome(site, sample(label, 900)) for label in ("ham", "spam")] == ["rule", ""]


@pytest.mark.parametrize(
    ("conditions", "found"),
    [
        ("not: {client: 192.0.2.0/24}", ()),
        ("not: {recipient: example.test}", ()),
        ("not: {check: {dkim: pass}}", ()),
        ("not: {check: {dkim: pass}}", [PASSED._replace(outcome="timeout")]),
    ],
)
def test_what_is_unknown_does_not_match_by_not_being_there(tmp_path, conditions, found):
    site = with_rule(tmp_path, conditions, "reject")
    assert outcome(site, found=found) == "unjudged"


def test_what_is_unknown_does_not_count_where_the_rest_decides(tmp_path):
    site = with_rule(tmp_path, "{text: Hello, any: [client: 192.0.2.1, subject: Hello]}")
    assert (outcome(site), outcome(site, message("Bye", "Bye"))) == ("rule", "")


@pytest.mark.parametrize("deed", [{"action": "ham"}, {"lean": -2}])
def test_a_sender_lets_mail_in_only_if_authenticated(tmp_path, deed):
    site = Site(tmp_path, rules=[{"name": "it", "sender": "example.org", **deed}])
    assert outcome(site, found=[PASSED]) == "rule"
    assert outcome(site, sender="sender@example.org") == "unproven"
    assert outcome(site, found=[PASSED._replace(domain="far.example")]) == "unproven"
    assert outcome(site, b"From: a@far.example\n\n", [PASSED], sender="sender@example.org") == ""


def test_a_sender_is_an_exception_only_if_authenticated(tmp_path):
    site = with_rule(tmp_path, "{subject: Hello, not: {sender: example.org}}", "reject")
    assert (outcome(site, found=[PASSED]), outcome(site)) == ("", "ruleunproven")


def test_a_pattern_that_would_backtrack_for_ever_is_answered(tmp_path):
    site = with_rule(tmp_path, "text: '^(a+)+$'")
    assert (outcome(site, message("a" * 100_000 + "!")), outcome(site, message("a" * 100_000))) == (
        "",
        "rule",
    )


def test_text_past_the_limit_is_unknown(tmp_path):
    site, long = with_rule(tmp_path, "text: coin"), "word " * 60_000
    bodies = "coin " + long, long + "coin", " " * 300_000 + "coin"
    assert [outcome(site, message(body)) for body in bodies] == ["rule", "unjudged", "rule"]


def test_patterns_too_large_for_one_set_and_its_cache_are_all_found(monkeypatch):
    monkeypatch.setattr(searching, "_SET_BYTES", 20_000)
    search = Search({f"a[ab]{{12}}<{number}>": 1 << number for number in range(150)})
    noise = "".join(random.Random(1).choices("ab", k=3000)) + "a" * 13
    assert len(search._sets) > 1
    assert search.found_in([f"{noise}<3>{noise}<149>".encode()]) == 1 << 3 | 1 << 149
