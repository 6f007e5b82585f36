"""What is foretold for the next such message is what the filter then does."""

import pytest

from mailguard.core.verdict import CheckResult
from mailguard.filter.checks.check import Mail
from mailguard.records.history.recording import rows_for, write_rows
from mailguard.services import lessons, outlook, senders
from mailguard.services.actor import NotAllowedError, User
from mailguard.services.trials import try_rules
from tests.support.actors import admin, operator
from tests.support.campaigns import letter
from tests.support.deception import linked
from tests.support.envelopes import envelope_of
from tests.support.mail import sample
from tests.support.site import Site, record_of

ANN, BOB, KIM = "ann@north.example", "bob@south.example", "kim@orchard.example"
PLAIN = letter("The agenda for the meeting is attached.", KIM)
PROVEN = [CheckResult("aligned", "pass", domain="orchard.example")]
FORGED = [CheckResult("dmarc", "fail", None, "suspect", "dmarc", "orchard.example")]
PROVING = {"authentication_servers": ["mx.north.example"]}


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path, people=PROVING).trained()


def arrive(site, raw, found=(), recipients=(ANN,)):
    mail = Mail(envelope_of("smtp", recipients=recipients), raw, results={"dmarc": found})
    result = site.engine.judge(mail)
    write_rows(site.config, [rows_for(record_of(mail, result), "mx", site.config.people)])
    return mail.envelope.id, result.overall


def told(outlooks):
    return [(found.treatment, found.cause, found.name, found.owner) for found in outlooks]


@pytest.mark.parametrize(
    ("raw", "found", "settings", "label", "expected"),
    [
        (sample("spam", 900), (), {}, "ham", None),
        (PLAIN, PROVEN, {}, "spam", None),
        (
            PLAIN,
            (),
            {"people": {"deny": ["orchard.example"]}},
            "ham",
            ("marked", "list", "orchard.example", ""),
        ),
        (PLAIN, PROVEN, {"people": {"allow": [KIM], **PROVING}}, "spam", ("delivered", "list", KIM, "")),
        (PLAIN, FORGED, {}, "ham", ("marked", "forgery", "", "")),
        (
            linked("https://www.paypal.com/", "https://evil.example/"),
            (),
            {},
            "ham",
            ("marked", "deception", "", ""),
        ),
        (
            PLAIN,
            (),
            {"rules": [{"name": "agenda", "text": "agenda", "action": "quarantine"}]},
            "ham",
            ("held", "rule", "agenda", ""),
        ),
    ],
    ids=["words", "record", "deny", "allow", "forgery", "deception", "rule"],
)
def test_after_a_correction(site, raw, found, settings, label, expected):
    site.configure(**settings)
    mail_id, first = arrive(site, raw, found)
    lessons.teach(admin(site.config), [mail_id], label)
    [foretold] = outlook.of_message(admin(site.config), site.engine, mail_id)
    _, second = arrive(site, raw, found)
    assert (foretold.treatment, foretold.rule) == (outlook.treatment_of(second), second.rule)
    assert told([foretold]) == [expected] if expected else first.verdict != second.verdict


def test_recipients_are_told_apart_and_kept_to_their_own(site):
    site.configure(tenants={name: {"domains": [f"{name}.example"]} for name in ("north", "south")})
    mail_id, _ = arrive(site, PLAIN, recipients=(ANN, BOB))
    senders.add_entry(north := operator(site.config, "admin", "north"), "block", KIM)
    both = outlook.of_message(admin(site.config), site.engine, mail_id)
    assert [(found.recipients, found.treatment) for found in both] == [
        ((ANN,), "marked"),
        ((BOB,), "delivered"),
    ]
    assert both[0].owner == senders.listed_entries(north)[0].person
    assert outlook.of_message(north, site.engine, mail_id) == both[:1]
    assert outlook.of_message(User(site.config, BOB), site.engine, mail_id) == both[1:]
    assert outlook.of_message(User(site.config, "eve@north.example"), site.engine, mail_id) == []
    with pytest.raises(NotAllowedError):
        outlook.of_message(User(site.config, BOB), site.engine, mail_id, ANN)


@pytest.mark.parametrize("sender", [KIM, "orchard.example", ".example", "192.0.2.0/24"])
def test_an_entry_that_works(site, sender):
    for action, treatment in ("allow", "delivered"), ("block", "marked"):
        entry = senders.add_entry(ann := User(site.config, ANN), action, sender)
        [found] = outlook.of_entry(ann, site.engine, entry)
        assert (found.treatment, found.cause, found.owner) == (treatment, "list", ANN)


def test_an_entry_that_changes_nothing(site):
    arrive(site, PLAIN, FORGED)
    entry = senders.add_entry(admin(site.config), "allow", KIM)
    [found] = outlook.of_entry(admin(site.config), site.engine, entry)
    assert (found.treatment, found.cause, found.is_unproven) == ("marked", "forgery", True)

    site.configure(people={"allow": [KIM], **PROVING})
    entry = senders.add_entry(admin(site.config), "block", KIM)
    assert told(outlook.of_entry(admin(site.config), site.engine, entry)) == [("delivered", "list", KIM, "")]


def test_an_observer_promises_no_action(site):
    site.configure(filter={"mode": "observe", "reject_above": 0.99}, people={"deny": [KIM]})
    [found] = outlook.of_message(admin(site.config), site.engine, arrive(site, PLAIN)[0])
    assert "would be refused, if mailguard were not only observing" in found.sentence("spam")


def test_a_tenant_tries_cutoffs_in_place_of_its_own(site):
    site.configure(tenants={"north": {"domains": ["north.example"], "quarantine_above": 0.9}})
    mail_id, decision = arrive(site, sample("spam", 900))
    arrive(site, sample("spam", 901), recipients=(BOB,))
    trial = try_rules(operator(site.config, "admin", "north"), (), cutoffs={"quarantine_above": None})
    assert (trial.examined, decision.action) == (1, "quarantine")
    assert [(change.entry.id, change.after.action) for change in trial.changes] == [(mail_id, "deliver")]
