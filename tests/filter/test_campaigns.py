"""One report reaches the other copies of a campaign, and no good mail."""

import base64
import tarfile
import time
from pathlib import Path

import numpy as np
import pytest

from mailguard.cli.backup.restoring import restore
from mailguard.cli.backup.writing import back_up
from mailguard.core.verdict import CheckResult
from mailguard.filter.checks.check import Mail
from mailguard.learning.training.intake import Material
from mailguard.learning.training.trainer import Teaching, open_trainer
from mailguard.records.history import recording
from mailguard.records.history.campaigns import campaign_of, campaigns, reported_campaigns
from mailguard.records.history.database import open_history
from mailguard.records.history.regulars import count_regulars
from mailguard.services.lessons import teach
from mailguard.store.campaigns import regulars, reports
from mailguard.store.store import open_store
from tests.support.actors import admin
from tests.support.campaigns import (
    BLAND,
    GEORGIAN_RESET,
    NEWS,
    OFFER,
    RESET,
    THREAT,
    copy,
    letter,
    pitch,
    prose,
)
from tests.support.command import json_lines, mailguard
from tests.support.daemon import Daemon
from tests.support.envelopes import envelope_of
from tests.support.mail import sample
from tests.support.network import wait_until
from tests.support.site import Site, record_of
from tests.support.smtp import Client, send

ANN, BOB, READER = "ann@example.test", "bob@example.test", "reader@example.test"
HOME, ELSEWHERE = "192.0.2.1", "198.51.100.1"
UTF_8 = "Content-Type: text/plain; charset=utf-8\n"
DISCLAIMER = (
    "This message and any attachments are confidential and are intended solely for the use of the addressee. "
    "If you have received this message in error, please notify the sender and delete it. Any disclosure, "
    "copying or distribution is prohibited, and the company accepts no liability for any damage or loss."
)
LEGAL = (
    "The information above is strictly confidential and is the property of our company. Any unauthorised use "
    "is prohibited. We accept no liability for any loss or for viruses, so please contact our office today."
)
FOOTER = (
    "_______________________________________________\nGardeners mailing list, which is run by the allotment "
    "society for all of its members and friends\nhttps://lists.example/listinfo/gardeners"
)
TEMPLATE = (
    "A new comment was added to a ticket that you are watching in the project tracker.\n\n{}\n\nYou can view "
    "the ticket, change its status or assign it to another member of the team from the list of issues."
)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def judged(site, raw, signed_by="", client=ELSEWHERE):
    results = {"dmarc": [CheckResult("aligned", "pass", domain=signed_by)]} if signed_by else {}
    mail = Mail(envelope_of("smtp", recipients=[READER], client=client), raw, results=results)
    return mail, site.engine.judge(mail)


def outcome(site, raw, **details):
    return next(
        (found.outcome for found in judged(site, raw, **details)[1].checks if found.check == "campaign"), ""
    )


def counts(site, raw, **details):
    return outcome(site, raw, **details) in ("reported", "trapped", "spam")


def material(site, raw, **details):
    mail, result = judged(site, raw, **details)
    return Material(mail.message.digest, result.passages)


def report(site, raw, user=ANN, **details):
    """As from the history, which knows who really sent it."""
    with open_trainer(site.config) as trainer:
        trainer.learn([Teaching(material(site, raw, **details), "spam")], user and f"user:{user}")


def condemn(site, raw, **details):
    """As an administrator does in the console."""
    rows = recording.rows_for(record_of(*judged(site, raw, **details)), "mx", site.config.people)
    recording.write_rows(site.config, [rows])
    teach(admin(site.config, "console"), [rows.verdict[0]], "spam")


def trap(site, raw, **details):
    with open_trainer(site.config) as trainer:
        trainer.note_trapped([material(site, raw, **details)])


def stored(site):
    with open_store(site.config) as store:
        return [row[0] for row in store.database.query("SELECT fingerprint FROM fingerprints")]


@pytest.mark.parametrize("sentences", [OFFER, BLAND], ids=["offer", "bland"])
@pytest.mark.parametrize("padded", ["", "reported", "later", "reported later"])
def test_copies_are_found_whatever_changes(site, sentences, padded):
    def made(number, is_padded):
        before, after = (prose(number), prose(-number)) if is_padded else ("", "")
        return copy(number, sentences, before * (number % 3 != 1), after * (number % 3 != 2))

    site.teach(("spam", made(3, "reported" in padded)), user=ANN)
    assert [outcome(site, made(number, "later" in padded)) for number in range(4, 24)] == ["reported"] * 20
    assert not outcome(site, letter(prose(3)))


@pytest.mark.parametrize(
    ("reported", "good"),
    [
        (f"{pitch(1)}\n\n{DISCLAIMER}", f"{NEWS}\n\n{DISCLAIMER}"),
        (f"Are you there?\n\n{DISCLAIMER}", f"See you soon.\n\n{DISCLAIMER}"),
        (f"{BLAND[0]}\n\n{LEGAL}", f"{NEWS[:90]}\n\n{LEGAL}"),
        (f"Cheap pills\n{FOOTER}", f"Thank you\n{FOOTER}"),
        (f"{pitch(1)}\n{FOOTER}", f"{NEWS}\n{FOOTER}"),
        (TEMPLATE.format(OFFER[0]), TEMPLATE.format(NEWS[:90])),
        (pitch(1), "Is this real?\n\n> " + pitch(1).replace("\n", "\n> ")),
        (pitch(1), f"Is this real?\n\n---------- Forwarded message ---------\n{pitch(1)}"),
        (pitch(1), f"Is this real?\n\nFrom: A Stranger\nSent: Monday\nTo: me\n\n{pitch(1)}"),
        (pitch(1), f"Do not fall for it.\n\nOn Monday, a stranger wrote:\n\n{pitch(1)}"),
        (f"{pitch(1)}\n\n{NEWS}", NEWS),
        (f"{NEWS}\n\nhttps://offers.example/", NEWS),
        (f"{NEWS}\n-- \n{OFFER[0]} {OFFER[1]}", NEWS),
        (f"Cheap pills\n-- \n{NEWS[:200]}", f"Thank you\n-- \n{NEWS[:200]}"),
        ("Please call me today.", "Please call me today."),
    ],
    ids=range(15),
)
def test_shared_text_does_not_join_unrelated_mail(site, reported, good):
    site.teach(("spam", letter(reported, "a@spam.example")))
    assert not outcome(site, letter(good))


@pytest.mark.parametrize("reported_padding", [0, 1200])
def test_padding_past_what_is_scored_hides_no_copy(site, reported_padding):
    site.teach(
        ("spam", copy(1, before=prose(1, reported_padding), after=prose(2, reported_padding))), user=ANN
    )
    assert all(
        counts(site, copy(n, before=prose(n, 1000), after=prose(-n, 900 + n * 10))) for n in range(3, 13)
    )


def test_a_short_text_is_known_by_its_file_or_link(site):
    def with_file(content, author):
        body = (
            "--b\n\nSee the file.\n--b\nContent-Type: application/octet-stream; name=a.bin\n"
            f"Content-Transfer-Encoding: base64\n\n{base64.encodebytes(content * 3000).decode()}--b--"
        )
        return letter(body, author, headers="Content-Type: multipart/mixed; boundary=b\n")

    site.teach(("spam", with_file(b"one", "a@a.example").replace(b"\r\n", b"\n")))
    site.teach(("spam", letter("Look https://offers.example/win?to=1")))
    assert counts(site, with_file(b"one", "b@b.example"))
    assert not counts(site, with_file(b"two", "b@b.example"))
    assert counts(site, letter("Look https://offers.example/win?to=2"))
    assert not counts(site, letter("Look https://offers.example/about"))


@pytest.mark.parametrize("user", [ANN, ""])
@pytest.mark.parametrize("author", ["help@bank.example", "help@bank-alerts.example"])
def test_a_phishing_copy_does_not_junk_the_real_thing(site, user, author):
    report(site, letter(RESET.format(number=30, host="evil.example"), author), user)
    assert counts(site, letter(RESET.format(number=45, host="evil.example"), author))
    real = letter(RESET.format(number=45, host="www.bank.example"), "help@bank.example")
    assert not counts(site, real)
    assert not counts(site, real, signed_by="bank.example")


def notice(text, number, host, author):
    return letter(text.format(number=number, host=host), author, headers=UTF_8)


@pytest.mark.parametrize(
    ("text", "host", "author", "signed_by"),
    [
        (RESET, "bank.example", "help@bank.example", "bank.example"),
        (RESET, "bank.example", "help@bank.example", ""),
        (GEORGIAN_RESET, "bank.example", "help@bank.example", "bank.example"),
        (RESET, "click.mailer.example", "The Bank <help@bank.example>", "bank.example"),
        (RESET, "click.mailer.example", "Corner Shop <help@corner-shop.stores.example>", "stores.example"),
    ],
    ids=["signed", "unsigned", "unknown language", "tracked link", "hosted shop"],
)
def test_a_user_who_reports_a_real_reset_junks_nobody_elses(site, text, host, author, signed_by):
    report(site, notice(text, 30, host, author), signed_by=signed_by)
    assert outcome(site, notice(text, 45, host, author), signed_by=signed_by) == "spared"


@pytest.mark.parametrize("user", [ANN, ""])
@pytest.mark.parametrize(
    ("text", "name", "link"),
    [(THREAT, "", "{}"), (RESET, "Bank", "{}"), (RESET, "Bank", "evil.example")],
    ids=["threat", "borrowed name", "one link"],
)
def test_authenticated_phishing_from_throw_away_domains_is_stopped(site, user, text, name, link):
    def sent(number, domain, link=link, name=name):
        return notice(text, number, link.format(domain), f"{name} <help@{domain}>")

    report(site, sent(1, "login-71.example"), user, signed_by="login-71.example")
    assert counts(site, sent(2, "secure-9.example"), signed_by="secure-9.example")
    assert not counts(site, sent(3, "bank.example", "{}", "Bank"), signed_by="bank.example")
    assert not counts(site, sent(4, "shop.example", "{}", "Shop"), signed_by="shop.example")


def test_padding_a_reported_reset_junks_nobody_elses(site):
    padded = f"{GEORGIAN_RESET}\n\n{prose(1)}"
    report(site, notice(padded, 30, "bank.example", "help@bank.example"), signed_by="bank.example")
    real = notice(GEORGIAN_RESET, 45, "bank.example", "help@bank.example")
    assert outcome(site, real, signed_by="bank.example") == "spared"


def test_an_administrators_report_of_a_forged_reset_spares_the_signed_one(site):
    report(site, notice(RESET, 30, "bank.example", "help@bank.example"), "")
    real = notice(RESET, 45, "bank.example", "help@bank.example")
    assert (outcome(site, real), outcome(site, real, signed_by="bank.example")) == ("spam", "spared")


def test_a_spammer_who_moves_to_a_new_domain_is_no_phishers_victim(site):
    report(site, copy(1, author="a@offers.example"))
    assert counts(site, copy(2, author="a@offers.example").replace(b"offers.example", b"deals.example"))


def test_an_authenticated_stranger_is_not_spared(site):
    report(site, copy(1, author="a@offers.example"), signed_by="offers.example")
    assert outcome(site, copy(2, author="b@offers.example"), signed_by="offers.example") == "reported"


@pytest.mark.parametrize("signed_by", ["", "town.example"])
def test_a_long_clean_history_spares_the_sender_and_not_a_forger(site, signed_by):
    for days in (12, 6, 2):
        record = record_of(*judged(site, letter(prose(days), "news@town.example"), signed_by, HOME))
        record.seen_at -= days * 86400
        recording.write_rows(site.config, [recording.rows_for(record, "mx", site.config.people)])
    first, second = (letter(f"Dear {name},\n\n{NEWS}", "news@town.example") for name in ("Ann", "Bob"))
    report(site, first, signed_by=signed_by, client=HOME)
    assert counts(site, second, signed_by=signed_by, client=HOME)
    count_regulars(site.config, time.time())
    assert outcome(site, second, signed_by=signed_by, client=HOME) == "spared"
    assert counts(site, second)
    condemn(site, letter(f"Dear Carl,\n\n{NEWS}", "news@town.example"))
    assert outcome(site, second, signed_by=signed_by, client=HOME) == "spared"
    assert outcome(site, second) == "spam"
    condemn(site, second, signed_by=signed_by, client=HOME)
    assert outcome(site, second, signed_by=signed_by, client=HOME) == "spam"


def test_a_stranger_who_feeds_a_trap_gets_no_good_mail_marked(site):
    linked, listed = f"{NEWS}\n\nhttps://town.example/news", "List-Id: <news.town.example>\n"
    for body in (NEWS, linked, f"{pitch(1)}\n\n{NEWS}", copy(1, BLAND).decode().partition("\r\n\r\n")[2]):
        trap(site, letter(body, "news@town.example"))
    assert not counts(site, letter(NEWS, "news@town.example"), signed_by="town.example")
    assert not counts(site, letter(NEWS, "news@town.example", headers=listed))
    assert not counts(site, letter(linked, "news@town.example"))
    assert not counts(site, letter(NEWS, "news@town.example"))
    trap(site, notice(GEORGIAN_RESET, 30, "mailer.example", "someone@gmail.com"))
    assert not counts(site, notice(GEORGIAN_RESET, 45, "mailer.example", "help@bank.example"))
    assert not counts(site, letter(f"{prose(1)}\n\n{NEWS}"))
    assert outcome(site, copy(2)) == outcome(site, copy(2, BLAND)) == "trapped"


def test_who_reported_says_how_harshly_copies_are_treated(tmp_path):
    site = Site(tmp_path, filter={"quarantine_above": 0.95, "reject_above": 0.99})

    def fate():
        decision = judged(site, copy(9, BLAND))[1].overall
        return decision.verdict, decision.action, decision.rule

    site.teach(*[("spam", copy(number, BLAND)) for number in range(5)], user=ANN)
    assert fate() == ("spam", "deliver", "campaign")
    site.teach(("spam", copy(6, BLAND)), user=BOB)
    assert fate() == ("spam", "quarantine", "campaign")
    assert site.judge(copy(9, BLAND), READER, login=ANN).verdict != "spam"


def test_lessons_are_the_truth(new_site, tmp_path):
    site = new_site(tmp_path / "first")
    site.teach(("spam", copy(1)), user=ANN)
    assert outcome(site, copy(2)) == "reported"
    assert b"investment" not in b"".join(stored(site))
    site.teach(("ham", copy(3)), user=BOB)
    assert outcome(site, copy(2)) == "ended"
    site.forget(copy(3), user=BOB)
    assert outcome(site, copy(2)) == "reported"
    back_up(site.config, tmp_path / "backup")
    restore((other := new_site(tmp_path / "other")).config, tmp_path / "backup", False)
    assert outcome(other, copy(2)) == "reported"
    with open_trainer(other.config) as trainer:
        trainer.forget_person(ANN)
    trap(site, copy(4))
    site.forget(copy(1), user=ANN)
    assert outcome(site, copy(2)) == "trapped"
    site.forget(copy(4))
    assert [(outcome(each, copy(2)), stored(each)) for each in (site, other)] == [("", [])] * 2


def test_an_archive_does_not_flood_the_store_and_still_ends_a_campaign(site):
    site.teach(("spam", copy(1)), user=ANN)
    site.teach(
        ("ham", copy(2)), *[(label, sample(label, n)) for label in ("spam", "ham") for n in range(120)]
    )
    assert len(stored(site)) == 102
    assert outcome(site, copy(3)) == "ended"


def test_a_folder_that_is_taught_again_reports_what_is_new_in_it(site):
    site.teach(*(folder := [("spam", sample("spam", n)) for n in range(60)]), user=ANN)
    site.teach(("spam", copy(1)), *folder, user=ANN)
    assert counts(site, copy(2))


def test_reports_expire_and_no_user_crowds_out_another(site, monkeypatch):
    monkeypatch.setattr(reports, "_MOST_OF_A_USER", 3)
    site.teach(("spam", copy(1)), user=ANN)
    site.teach(*[("spam", sample("spam", n)) for n in range(9)], user=BOB)
    assert (len(stored(site)), outcome(site, copy(2))) == (4, "reported")
    later = time.time() + reports.REPORT_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert not outcome(site, copy(2))
    site.refit()
    assert not stored(site)


def test_mail_passes_without_the_index_and_a_command_mends_it(site, tmp_path):
    site.teach(("spam", copy(1, BLAND)), user=ANN)
    [index] = site.state.glob("snapshot/*.reports")
    index.write_bytes(b"damaged")
    assert (outcome(site, copy(2, BLAND)), site.judge(copy(2, BLAND)).flags_spam) == ("error", False)
    (tmp_path / "copy.eml").write_bytes(copy(2, BLAND))
    assert json_lines("check", "--json", "--config", site.file, tmp_path / "copy.eml")[0]["verdict"] == "spam"


def test_the_history_groups_copies(new_site, tmp_path):
    site = new_site(tmp_path)
    offers = site.record(*map(copy, range(6)), recipients=[READER])
    padded = site.record(copy(7, before=prose(7)), recipients=[READER])
    others = site.record(*[letter(f"{text}\n\n{DISCLAIMER}") for text in ("Yes.", "No.", NEWS, prose(1, 40))])
    with open_history(site.config) as history:
        [found] = campaigns(history)
        assert ({each.id for each in found.copies}, found.standing) == (set(offers), "unjudged")
        assert not reported_campaigns(history)
        site.teach(("spam", copy(1)), user=ANN)
        [found] = reported_campaigns(history, time.time() - 60)
        assert {each.id for each in found.copies if not each.is_spared} == {*offers, *padded}
        assert (found.standing, [each.person for each in found.reports]) == ("marked", [ANN])
        assert campaign_of(history, padded[0]) == found
        assert len(campaign_of(history, others[0]).copies) == 1


@pytest.mark.parametrize("archive", ["store/version-1", "records/history/version-5"])
def test_what_a_release_stored_takes_campaigns_and_tells_of_its_senders(site, archive):
    with tarfile.open(Path(__file__).parents[1] / f"{archive}.tar.xz") as tar:
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(site.state)
    count_regulars(site.config, time.time() + 100)
    assert len(regulars.Regulars.load(site.state))
    ids = site.record(copy(1), copy(2))
    site.teach(("spam", copy(1)), user=ANN)
    with open_history(site.config) as history:
        assert {each.id for each in reported_campaigns(history)[0].copies} == set(ids)


def test_a_flood_of_new_senders_pushes_out_no_regular(monkeypatch):
    monkeypatch.setattr(regulars, "MOST_SENDERS", 100)
    known, day = regulars.Regulars(), 86400
    known.add(np.array([(key, days * day, key == 2) for key in (1, 2) for days in (1, 5, 9)]))
    known.add(np.array([(key, 10 * day, False) for key in range(10, 1000)]))
    assert len(known) == 100
    assert [known.acquaintance(key, 11 * day) for key in (1, 2, 10)] == ["established", "stranger", "seen"]


def test_a_report_and_a_trap_reach_every_worker(tmp_path):
    config = {"learning": {"traps": ["trap@example.test"]}}
    (tmp_path / "copy.eml").write_bytes(copy(1, BLAND))
    with Daemon(tmp_path, workers=2, config=config) as daemon:

        def marks(raw, user=0):
            send(daemon.port, raw, recipients=[f"user{user}@example.test"])
            [file] = (daemon.maildir / "new").iterdir()
            delivered = file.read_bytes()
            file.unlink()
            return b"X-Spam-Flag: YES" in delivered

        assert not any(marks(copy(user, BLAND), user) for user in range(100))
        mailguard("train", "--state-dir", daemon.state_dir, "--user", ANN, "--spam", tmp_path / "copy.eml")
        assert all(marks(copy(100 + user, BLAND), user) for user in range(100))
        assert not marks(letter(NEWS))
        with Client(daemon.port) as client:
            client.ask(f"XFORWARD ADDR={ELSEWHERE}")
            client.send(letter(NEWS).replace(b"To: reader", b"To: trap"), recipients=["trap@example.test"])
        next((daemon.maildir / "new").iterdir()).unlink()
        wait_until(lambda: marks(letter(NEWS, "other@other.example")))
