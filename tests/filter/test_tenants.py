"""What one tenant teaches counts for its own mail, and does not hurt another's."""

import re

import pytest

from mailguard.authentication.sender import address_hash
from mailguard.config.tenants import owner_of
from mailguard.core.verdict import CheckResult
from mailguard.delivery.transaction import Address
from mailguard.filter.checks.check import Mail
from mailguard.filter.copies import copies_to_deliver
from mailguard.filter.holding import envelope_to_hold
from mailguard.filter.presuming import presumption_of, teacher_of
from mailguard.learning.training.autolearn.learner import learn_presumptions
from mailguard.learning.training.correspondents import learn_release, note_correspondents
from mailguard.learning.training.intake import Material
from mailguard.learning.training.trainer import Teaching, open_trainer
from mailguard.store.lessons import AGREED, SENT, agreed_in, layer_of
from mailguard.store.list_entries import ListEntries
from mailguard.store.senders import SENDERS, look_up, sent_by
from tests.support.campaigns import BLAND, copy, letter
from tests.support.command import mailguard
from tests.support.daemon import Daemon
from tests.support.envelopes import envelope_of
from tests.support.mail import message, sample, write_samples
from tests.support.milter import MilterClient, edited
from tests.support.network import free_port, wait_until
from tests.support.sink import Sink
from tests.support.site import Site
from tests.support.smtp import send

ANN, BOB, SUE, WES, HOST = (
    "ann@north.example",
    "bob@north.example",
    "sue@south.example",
    "wes@west.example",
    "me@host.example",
)
NORTH, SOUTH, WEST = map(owner_of, ("north", "south", "west"))


def tenants(**settings):
    return {
        name: {"domains": [f"{name}.example"], **settings.get(name, {})}
        for name in ("north", "south", "west")
    }


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path, tenants=tenants())


def judged(site, raw, *recipients, signed_by="", via="lmtp", **envelope):
    results = {"spf": [CheckResult("spf", "none")]}
    if signed_by:
        results["dmarc"] = [CheckResult("aligned", "pass", domain=signed_by)]
    mail = Mail(envelope_of(via, recipients=recipients, client="192.0.2.7", **envelope), raw, results=results)
    return mail, site.engine.judge(mail)


def decisions(site, raw, *recipients, **details):
    """The same whether they get it together or each alone."""
    together = judged(site, raw, *recipients, **details)[1]
    alone = [judged(site, raw, to, **details)[1].overall for to in recipients]
    assert [together.for_recipient(to)._replace(tenant="") for to in recipients] == alone
    return alone


def rules(site, raw, *recipients, **details):
    return [decision.rule for decision in decisions(site, raw, *recipients, **details)]


def teach(site, label, raw, owner, **details):
    mail, result = judged(site, raw, HOST, **details)
    with open_trainer(site.config) as trainer:
        trainer.learn([Teaching(Material(mail.message.digest, result.passages), label)], layer_of(owner))


def enter(site, *entries):
    with open_trainer(site.config) as trainer, trainer.changing():
        for entry in entries:
            ListEntries(trainer.store.database).add(*entry)


def samples(numbers, swapped=False):
    labels = ("spam", "ham")
    return [(labels[at ^ swapped], sample(label, n)) for at, label in enumerate(labels) for n in numbers]


def test_a_tenants_lessons_count_for_its_own_mail_alone(new_site, tmp_path):
    site = new_site(tmp_path, tenants=tenants())
    site.teach(*samples(range(30)), user=NORTH)
    verdicts = [made.verdict for made in decisions(site, sample("ham", 900), ANN, BOB, SUE, HOST)]
    assert verdicts == ["ham", "ham", "untrained", "untrained"]
    site.teach(("spam", sample("ham", 900)), user=BOB)
    assert rules(site, sample("ham", 900), ANN, BOB, SUE) == ["campaign", "score", "untrained"]
    assert site.judge(sample("ham", 900), BOB).verdict == "spam"
    assert site.counts(layer_of(NORTH))[:2] == (30, 30)


def test_made_up_users_are_one_voice_towards_the_site(site):
    def poison():
        for user in range(6):
            site.teach(
                *samples(range(20 * user, 20 * user + 20), swapped=True), user=f"u{user}@north.example"
            )
        site.refit()

    site.configure(filter={"starter": False}, tenants=tenants())
    poison()
    assert site.judge(sample("ham", 900), SUE).verdict == "untrained"
    # Among themselves they agree.
    assert site.judge(sample("ham", 900), ANN).verdict == "spam"
    assert site.counts(agreed_in("north"))[0] > 25
    # Without tenants the same lessons reach everybody.
    site.configure(filter={"starter": False}).refit()
    assert site.judge(sample("ham", 900), SUE).verdict == "spam"
    assert site.counts(agreed_in("north"))[:2] == (0, 0)


def test_what_two_tenants_agree_on_reaches_a_third(site):
    site.teach(*samples(range(40)), user=NORTH)
    site.teach(*samples(range(40, 80)), user=SUE)
    site.refit()
    assert min(site.counts(AGREED)[:2]) >= 25
    assert [site.judge(sample(label, 900), WES).verdict for label in ("spam", "ham")] == ["spam", "ham"]


def test_made_up_users_push_out_nobody_elses_lessons(site):
    site.configure(
        tenants=tenants(), filter={"min_lessons": 5}, store={"max_lessons": 100, "agreement": False}
    )
    site.trained(10).teach(*samples(range(10)), user=SOUTH)
    for user in range(15):
        site.teach(*samples(range(5)), user=f"u{user}@north.example")
    site.refit()
    assert site.counts()[:2] == site.counts(layer_of(SOUTH))[:2] == (10, 10)
    assert site.counts(layer_of("u0@north.example"))[:2] == (2, 2)


def test_a_release_names_only_signs_that_each_tenant_found(site):
    protect = {"names": {"Greta Halvorsen": "greta@north.example"}}
    site.configure(tenants=tenants(north={"protect": protect}))
    mail, result = judged(site, letter("Hello.", "Greta Halvorsen <g@far.example>"), ANN, SUE)

    def signs(*addresses):
        recipients = [(Address(to), result.for_recipient(to)) for to in addresses]
        return envelope_to_hold(site.config, mail, Address(""), recipients, {}, b"").signs

    assert (signs(ANN), signs(ANN, SUE)) == (["protected-name"], [])


def test_a_tenants_source_for_the_site_teaches_the_tenant(site, tmp_path):
    folder = str(write_samples(tmp_path / "junk", "spam", range(2)))
    site.configure(
        tenants=tenants(), sources=[{"path": folder, "label": "spam", "user": ANN, "teaches": "site"}]
    )
    mailguard("retrain", "--config", site.file)
    assert (site.counts(layer_of(NORTH))[0], site.counts()[0]) == (2, 0)


def test_lists(site):
    enter(
        site, (NORTH, "far.example", "block"), (SOUTH, "far.example", "allow"), (ANN, "far.example", "allow")
    )
    raw = letter("Hello.", "kim@far.example")
    assert rules(site, raw, ANN, SUE, WES, signed_by="far.example") == [
        "deny-domain",
        "allow-domain",
        "untrained",
    ]
    enter(site, (SUE, "kim@far.example", "block"))
    assert rules(site, raw, SUE, "sam@south.example", signed_by="far.example") == [
        "deny-address",
        "allow-domain",
    ]
    enter(site, ("", "far.example", "block"))
    assert rules(site, raw, "sam@south.example", signed_by="far.example") == ["deny-domain"]


def test_senders_records(site):
    teach(site, "spam", letter("Buy.", "kim@far.example"), NORTH, signed_by="far.example")
    teach(site, "ham", letter("Hi.", "kim@far.example"), SOUTH, signed_by="far.example")
    found = rules(site, letter("Again.", "kim@far.example"), ANN, SUE, WES, signed_by="far.example")
    assert found == ["bad-sender", "good-sender", "untrained"]


@pytest.mark.parametrize("place", ["tenant", "site"])
def test_protected_names_and_domains(site, place):
    protect = {"domains": ["north.example"], "names": {"Greta Halvorsen": "greta@north.example"}}
    if place == "site":
        site.configure(tenants=tenants(), protect=protect)
    else:
        site.configure(tenants=tenants(north={"protect": protect}))
    for author, rule in (("Greta Halvorsen <g@far.example>", "protected-name"), (BOB, "own-domain")):
        assert rules(site, letter("Hello.", author), ANN, SUE, HOST) == [rule, "untrained", "untrained"]
    assert rules(site, letter("Hello.", "kim@n0rth.example"), ANN, SUE) == ["deception", "untrained"]


def test_correspondents(site):
    def signs(author, recipient):
        checks = judged(site, letter("Hello.", author), recipient, signed_by=author.partition("@")[2])[
            1
        ].checks
        return [found.outcome for found in checks if found.effect == "sign" or found.outcome == "known"]

    real, fake = "kim@halvorsenshipping.com", "kim@halvorsenshlpping.com"
    with open_trainer(site.config) as trainer:
        note_correspondents(trainer, [(ANN, real)])
    assert (signs(fake, BOB), signs(fake, SUE)) == (["lookalike-domain"], [])
    assert (signs(real, BOB), signs(real, SUE), signs(real, HOST)) == (["known"], [], [])
    # Another tenant that writes to the imitator does not clear it.
    with open_trainer(site.config) as trainer:
        note_correspondents(trainer, [(SUE, fake)])
    assert signs(fake, BOB) == ["lookalike-domain"]
    assert rules(site, letter("Hello.", real), ANN, signed_by="halvorsenshipping.com") == ["correspondent"]
    site.counts()


def test_cutoffs_and_rules(site):
    coins = {"name": "coins", "subject": "Coins", "action": "quarantine"}
    blocked = {"name": "blocked", "check": {"lists": "deny"}, "action": "reject"}
    own = tenants(
        north={"rules": [coins], "reject_above": 0.95}, south={"rules": [coins | {"action": "ham"}]}
    )
    site.configure(tenants=own, rules=[blocked]).trained()
    assert [made.action for made in decisions(site, sample("spam", 900), ANN, SUE)] == ["reject", "deliver"]
    made = decisions(site, message(subject="Coins"), ANN, SUE, WES)
    assert [(own.action, own.is_by_rule) for own in made] == [
        ("quarantine", True),
        ("deliver", True),
        ("deliver", False),
    ]
    enter(site, (SOUTH, "example.org", "block"))
    assert rules(site, message(subject="Coins"), ANN, SUE) == ["rule:coins", "rule:blocked"]


def test_a_copy_that_cannot_be_split_is_stopped_for_neither_and_names_no_rule(site):
    rule = {"name": "north-only", "subject": "Hello", "action": "reject"}
    site.configure(tenants=tenants(north={"rules": [rule]}), filter={"reject_above": 0.95}).trained()
    enter(site, (SOUTH, "example.org", "block"))
    shared = judged(site, sample("ham", 900), SUE, WES, via="spamd")[1].overall
    assert (shared.verdict, shared.action, shared.rule) == ("ham", "deliver", "score")
    enter(site, (WEST, "192.0.2.7", "allow"))
    shared = judged(site, sample("spam", 900), ANN, WES, via="spamd")[1].overall
    assert (shared.verdict, shared.action, shared.rule) == ("spam", "deliver", "score")


def test_while_observing_tenants_share_one_copy_that_names_no_rule(site):
    rule = {"name": "north-only", "subject": "Hello", "action": "ham"}
    site.configure(tenants=tenants(north={"rules": [rule]}), filter={"mode": "observe"})
    result = judged(site, message(), ANN, SUE, via="smtp")[1]
    assert result.for_recipient(ANN).rule == "rule:north-only"
    [(marks, places)] = copies_to_deliver(list(map(result.for_recipient, (ANN, SUE))), result.shared)
    assert (marks.rule, marks.would, places) == ("score", "deliver", [0, 1])


def test_a_tenants_release_trusts_the_sender_for_its_reader_alone(site):
    mail, result = judged(site, letter("Hi.", "kim@far.example"), ANN, signed_by="far.example")
    with open_trainer(site.config) as trainer:
        learn_release(trainer, Material(mail.message.digest, result.passages), [ANN], layer_of(NORTH))
    found = rules(site, letter("Again.", "kim@far.example"), ANN, BOB, SUE, signed_by="far.example")
    assert found == ["good-sender", "untrained", "untrained"] and site.counts()[:2] == (0, 0)


def test_the_shared_entry_has_no_tenants_weights(site):
    site.trained().teach(("ham", sample("spam", 900)), user=NORTH)
    result = judged(site, sample("spam", 900), ANN, SUE)[1]
    assert result.overall.verdict == "ham" and result.evidence.opinion.score > 0.9


def campaign(site, number, *recipients):
    checks = [judged(site, copy(number, BLAND), to)[1].checks for to in recipients]
    return [next((found.outcome for found in some if found.check == "campaign"), "") for some in checks]


def test_campaign_reports(site):
    for number, user in enumerate((ANN, BOB, NORTH)):
        teach(site, "spam", copy(number, BLAND), user)
    assert campaign(site, 50, ANN, SUE, HOST) == ["spam", "", ""]
    assert rules(site, copy(50, BLAND), ANN, SUE) == ["campaign", "untrained"]
    teach(site, "spam", copy(5, BLAND), SUE)
    assert campaign(site, 50, ANN, SUE, WES) == ["spam"] * 3
    teach(site, "ham", copy(6, BLAND), WEST)
    assert campaign(site, 50, ANN, SUE, WES) == ["spam", "spam", "ended"]


def test_traps(site):
    site.configure(tenants=tenants(), learning={"traps": ["trap@north.example"]})
    mail, result = judged(site, copy(1), "trap@north.example", via="milter", sender="a@host1.example")
    presumption = presumption_of(mail, result.passages, teacher_of(mail, site.config), site.config)
    with open_trainer(site.config) as trainer:
        trainer.note_trapped([presumption.material], mail.tenant)
        assert learn_presumptions(trainer, [presumption], upkeep=True) == [presumption]
    assert site.counts(layer_of(NORTH))[:2] == (1, 0) and site.counts()[:2] == (0, 0)
    found = [{found.check for found in judged(site, copy(2), to)[1].checks} for to in (ANN, SUE)]
    assert found[0] - found[1] == {"campaign", "self-taught"}
    site.configure(tenants=tenants(), learning={"self_start": False})
    with open_trainer(site.config) as trainer:
        learn_presumptions(trainer, [], upkeep=True)
    assert site.counts(layer_of(NORTH))[:2] == (0, 0)


def test_a_recipients_tenant_cannot_get_a_login_suspended(site):
    rule = {"name": "all", "subject": ".", "action": "spam"}
    site.configure(tenants=tenants(west={"rules": [rule]})).trained()
    enter(site, (SOUTH, "example.org", "block"))
    for recipient in (SUE, WES):
        result = judged(site, sample("ham", 900), recipient, login=ANN)[1]
        assert result.overall.verdict == "spam" and not result.counts_against_login
    assert judged(site, sample("spam", 900), SUE, login=ANN)[1].counts_against_login


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    rules = {
        name: {"rules": [{"name": f"{name}-friend", "subject": "Friend", "action": "ham"}]}
        for name in ("north", "south")
    }
    rules["north"]["protect"] = {"names": {"Greta Halvorsen": "greta@north.example"}}
    config, milter = (
        {"tenants": tenants(**rules), "checks": {"authentication": False}},
        free_port(),
    )
    with (
        Sink() as sink,
        Daemon(
            tmp_path_factory.mktemp("tenants"),
            "--milter",
            f"127.0.0.1:{milter}",
            relay=sink.port,
            config=config,
        ) as daemon,
    ):
        daemon.reload(config)
        daemon.sink, daemon.milter = sink, milter
        yield daemon


def copies(daemon, via, raw, *recipients, **envelope):
    """The header that each recipient gets."""
    before, got = len(daemon.sink.messages), {}
    if via == "smtp":
        send(daemon.port, raw, recipients=recipients)
    else:
        with MilterClient(daemon.milter) as milter:
            got = dict.fromkeys(recipients, edited(raw, milter.send(raw, recipients=recipients, **envelope)))
    got |= {
        to: sent.data
        for sent in daemon.sink.messages[before:]
        for to in re.findall("<(.*?)>", str(sent.rcpts))
    }
    return [got[to].partition(b"\r\n\r\n")[0].decode() for to in recipients]


@pytest.mark.parametrize("via", ["smtp", "milter"])
def test_no_header_tells_of_the_other_tenant(running, via):
    north, south = copies(running, via, message(subject="Friend"), ANN, SUE)
    assert "rule:north-friend" in north and not re.search("(?i)south", north)
    assert "rule:south-friend" in south and not re.search("(?i)north", south)
    north, south = copies(running, via, letter("Hello.", "Greta Halvorsen <g@far.example>"), ANN, SUE)
    assert "rule=protected-name" in north and not re.search("protected|forged|Deception", south)
    # Equal headers need no second copy.
    before = len(running.sink.messages)
    copies(running, via, message(), ANN, SUE)
    assert len(running.sink.messages) - before == (via == "smtp")


def test_a_login_is_a_stranger_to_another_tenant(running):
    greta, outsider = letter("Hello.", "Greta Halvorsen <sue@south.example>"), "kim@far.example"
    north, own, outside = copies(
        running, "milter", greta, ANN, "sam@south.example", outsider, login=SUE, sender=SUE
    )
    assert "rule=protected-name" in north and "X-Mailguard:" not in own + outside
    [north] = copies(running, "milter", letter("Hello.", BOB), ANN, login=SUE, sender=BOB)
    assert "X-Spam-Flag: YES" in north and "rule=own-domain" in north
    [colleague] = copies(running, "milter", greta, ANN, login=BOB, sender=BOB)
    assert "X-Mailguard:" not in colleague


def test_a_login_makes_no_correspondents_or_replies_for_another_tenant(running, tmp_path):
    raw, accomplice = letter("Plans.", WES), "lee@far.example"
    copies(running, "milter", raw, accomplice, "wil@west.example", login=SUE, sender=WES)
    site = Site(tmp_path, state_dir=str(running.state_dir), tenants=tenants())
    answer = message(headers=f"In-Reply-To: {re.search('Message-ID: (.*)', raw.decode())[1].strip()}\n")

    def replies(*recipients):
        return [found.person for found in site.result(answer, *recipients).checks if found.check == "reply"]

    wait_until(lambda: replies(SUE))
    assert replies(SUE, WES, "wil@west.example") == [SUE]
    records = look_up(
        site.engine.site.snapshot.layer(SENDERS), [sent_by(SUE), sent_by(WES), SENT], address_hash(accomplice)
    )
    assert [bool(record.standing) for record in records] == [True, False, False]
