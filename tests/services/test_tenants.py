"""A tenant's part of the mail: what is in it, and what acting on it leaves alone."""

import pytest

from mailguard.records.history.database import NotFoundError, Query
from mailguard.records.history.schema import MIGRATIONS
from mailguard.records.quarantine.catalogue import HeldQuery
from mailguard.services import campaigns, held_mail, history, lessons, letter, recall, senders, status
from mailguard.services.actor import BadUserError, NotAllowedError
from mailguard.services.release import release
from mailguard.services.report import make_report
from mailguard.store.db.opening import open_migrated
from tests.support import two_tenants
from tests.support.actors import admin, operator
from tests.support.near_copies import campaign_copy
from tests.support.sink import Sink
from tests.support.two_tenants import ANN, BOB, MARKER, SETTINGS, SOUTH, arrive


@pytest.fixture
def site(tmp_path, new_site):
    with Sink() as sink:
        site = new_site(tmp_path, server={"relay": f"127.0.0.1:{sink.port}"}, **SETTINGS)
        site.north, site.south = (operator(site.config, "admin", name) for name in ("north", SOUTH))
        site.sink = sink
        yield site


def send(site, *recipients, **details):
    return arrive(site, two_tenants.letter("both", *recipients), *recipients, **details)


def found(actor, text="", **query):
    return [entry.recipients for entry in history.search(actor, Query(text, **query))]


def test_each_has_its_own_view_of_a_shared_message(site):
    mail_id = send(site, "ann+shop@NORTH.example", BOB, "cy@sub.north.example", "dee@no-tenant.example")
    ours, theirs = history.entry(site.north, mail_id), history.entry(site.south, mail_id)
    assert (
        ours.recipients
        == [fate.recipient for fate in ours.fates]
        == ["ann+shop@NORTH.example", "cy@sub.north.example"]
    )
    assert (theirs.recipients, theirs.rule) == ([BOB], f"rule:{MARKER}rule") and MARKER not in repr(ours)
    assert f"{MARKER}rule" in [check.outcome for check in theirs.checks]
    assert found(site.north, f"{ANN} about") == [ours.recipients] and found(site.south, BOB) == [[BOB]]
    assert found(site.north, MARKER) == found(site.north, "dee") == found(site.south, "ann") == []
    assert [row.name for row in make_report(site.south, 1).figures.domains.top] == [f"{SOUTH}.example"]


def test_settling_and_teaching_are_for_ones_own_part(site):
    first, second = (send(site, ANN, BOB, status="quarantined") for _ in range(2))
    assert dict(letter.show(site.north, first)[1].fields)["To"] == ANN
    with pytest.raises(NotFoundError):
        release(site.north, first, BOB)
    assert release(site.north, first).recipients == [ANN]
    held_mail.delete(site.north, second)
    assert [copy.rcpts for copy in site.sink.messages] == [[f"RCPT TO:<{ANN}>".encode()]]
    assert [held.recipients for held in held_mail.search(admin(site.config), HeldQuery()).messages] == [
        [BOB]
    ] * 2
    assert (held_mail.count(site.north), held_mail.count(site.south)) == (0, 2)
    assert [history.entry(site.north, id).status for id in (first, second)] == ["released", "deleted"]
    assert found(site.north, status="quarantined") == [] and len(found(site.south, status="quarantined")) == 2
    lessons.teach(site.south, [first], "spam")
    assert [history.entry(actor, first).taught for actor in (site.north, site.south)] == ["ham", "spam"]
    assert lessons.take_back(site.south, first) == 1 and history.entry(site.north, first).taught == "ham"
    assert [status.summarise(actor).ham for actor in (site.north, site.south, admin(site.config))] == [
        1,
        0,
        0,
    ]
    assert [status.look_up(actor, ["bothbody"])[0].ham for actor in (site.north, site.south)] == [1, 0]


def test_outgoing_mail_is_its_logins_but_another_tenants_recipients_are_not(site):
    mail_id = send(site, "far@else.example", BOB, login=ANN, sender=ANN)
    only_to_them = send(site, BOB, login=ANN, sender=ANN)
    ours, theirs = history.entry(site.north, mail_id), history.entry(site.south, mail_id)
    assert (ours.login, ours.recipients, theirs.login, theirs.recipients) == (
        ANN,
        ["far@else.example"],
        "",
        [BOB],
    )
    assert MARKER not in repr(history.entry(site.north, only_to_them))


def test_mail_follows_its_domain_and_its_aliases(site):
    odd = "o'\\?{x}@north.example"
    site.configure()
    for recipient in (ANN, odd, "dan@xn--bcher-kva.example", "eve@old.example", "ann@old.example"):
        send(site, recipient, status="quarantined")

    def parts(north, south, **aliases):
        site.configure(
            tenants={"n": {"domains": north}, "s": {"domains": south}}, people={"aliases": aliases}
        )
        actors = [operator(site.config, "viewer", name) for name in "ns"]
        listed = [sorted(to for [to] in found(actor)) for actor in actors]
        assert listed == [
            sorted(held.recipients[0] for held in held_mail.search(actor, HeldQuery()).messages)
            for actor in actors
        ]
        return [" ".join(to[:3] for to in theirs) for theirs in listed]

    assert parts(["north.example"], ["bücher.example"]) == ["ann o'\\", "dan"]
    assert parts(["bücher.example"], ["north.example"]) == ["dan", "ann o'\\"]
    aliases = {"@old.example": "@north.example", ANN: "dan@bücher.example"}
    assert parts(["north.example"], ["bücher.example"], **aliases) == ["eve o'\\", "ann ann dan"]


def test_entries_of_the_format_before_are_found(site):
    with open_migrated(site.config, "history", MIGRATIONS[:8], create=True) as old, old.writing():
        columns = "id, seen_at, host, via, client, sender, recipients, author, subject, "
        columns += "verdict, score, rule, action, status, reply, unscored_digest, digest, search, size"
        fate = "ham", 0.1, "score", "deliver", "delivered", "250"
        old.insert(
            "verdicts",
            columns,
            [("a1", 1, *[""] * 4, f"{ANN}\n{BOB}", "", "Old", *fate, "", b"", f"old {ANN} {BOB}", 1)],
        )
        columns = "id, place, recipient, verdict, score, rule, action, status, reply"
        old.insert("fates", columns, [("a1", place, to, *fate) for place, to in enumerate((ANN, BOB))])
    assert found(site.north, f"old {ANN}") == [[ANN]] and found(site.north, MARKER) == []


def test_a_campaign_is_counted_and_judged_within_the_tenant(site):
    ids = [arrive(site, campaign_copy(1, n), ANN if n < 2 else BOB) for n in range(5)]
    assert campaigns.judge(site.south, ids[2], "spam").learned == 3
    [ours], [theirs] = (campaigns.list_campaigns(actor, 7, 9).campaigns for actor in (site.north, site.south))
    assert (ours.id, ours.size, ours.standing, ours.spam_reports) == (ids[0], 2, "unjudged", [])
    assert (theirs.size, theirs.standing, theirs.spam_reports) == (3, "spam", ["administrator"])


def test_a_recall_tries_only_the_tenants_own_mailboxes(site, tmp_path):
    (password := tmp_path / "password").write_text("word")
    password.chmod(0o600)
    # The sink speaks no IMAP, so each mailbox that is tried fails at once.
    access = {"imap": f"127.0.0.1:{site.sink.port}", "password_file": str(password), "automatic": True}
    site.configure(**SETTINGS, recall=access)
    north = operator(site.config, "helpdesk", "north")
    ids = [arrive(site, campaign_copy(1, n), ANN, BOB) for n in range(2)]
    sent = send(site, "dee@no-tenant.example", login=ANN)
    assert {copy.user for copy in recall.recall(north, ids[0], is_trial=True).copies} == {ANN}
    assert recall.recall(north, sent, is_trial=True).copies == []
    campaigns.judge(north, ids[0], "spam")
    recall.recall_reported(admin(site.config), 0)
    assert {note.recipient for note in campaigns.describe(admin(site.config), ids[0]).recalls} == {ANN}


def test_lists_are_the_tenants_own(site):
    site.configure(**SETTINGS | {"people": {"authentication_servers": ["mx.example"]}})
    site.north = operator(site.config, "admin", "north")
    assert senders.add_entry(site.north, "block", "pest.example").person == "tenant:north"
    with pytest.raises(senders.BadEntryError, match="blocked for all of north"):
        senders.add_entry(site.north, "allow", "pest.example", ANN)
    with pytest.raises(NotAllowedError):
        senders.remove_entry(site.south, "pest.example", "tenant:north")
    assert senders.listed_entries(site.south) == []
    assert senders.remove_entry(admin(site.config), "pest.example", "tenant:north")


def test_a_moved_domain_does_not_show_its_old_tenants_list(site):
    senders.add_entry(site.south, "block", "else.example")
    mail_id = send(site, BOB)
    assert f"{SOUTH}'s own" in repr(history.entry(site.south, mail_id).checks)
    site.configure(tenants={"north": {"domains": [f"{SOUTH}.example"]}})
    assert f"{SOUTH}'s own" not in repr(history.entry(operator(site.config, "admin", "north"), mail_id))


def test_only_a_configured_tenant_can_be_taught(site):
    with pytest.raises(BadUserError):
        lessons.teach(admin(site.config), [send(site, ANN)], "ham", "tenant:nroth")


def test_the_sites_figures_do_not_count_a_tenant_as_a_user(site):
    lessons.teach_message(operator(site.config, "helpdesk", "north"), two_tenants.letter("own", ANN), "spam")
    summary = status.summarise(admin(site.config))
    assert (summary.users, summary.users_spam, summary.tenants) == (0, 0, 1)
    assert [origin.whose for origin in summary.origins] == ["tenant"]


def test_a_short_list_of_campaigns_passes_over_those_taught_as_ham(site):
    ids = [
        [arrive(site, campaign_copy(topic, n), ANN) for n in range(size)]
        for topic, size in ((1, 5), (2, 4), (3, 3), (4, 2))
    ]
    campaigns.judge(site.north, ids[0][0], "ham")
    listing = campaigns.list_campaigns(site.north, 1, 2)
    assert [found.size for found in listing.campaigns] == [4, 3] and listing.has_more
