"""A user's lesson is theirs at once, and reaches the site as far as others bear it out."""

import io
import threading

import pytest

from mailguard.cli.backup.restoring import restore
from mailguard.cli.backup.writing import back_up
from mailguard.learning.training import jobs, review
from mailguard.learning.training.trainer import open_trainer
from mailguard.learning.training.transfer import export, import_lessons
from mailguard.message.features.tokens import Scan
from mailguard.store.inspection import look_up, summarise
from mailguard.store.lessons import AGREED, layer_of
from tests.support.campaigns import give_long_history
from tests.support.command import json_lines, mailguard
from tests.support.mail import message, sample
from tests.support.network import wait_until
from tests.support.site import Site

USERS = ANN, BOB, CARL = [f"{name}@example.test" for name in ("ann", "bob", "carl")]
NEWCOMER = "dora@example.test"
SPAM, HAM = sample("spam", 900), sample("ham", 900)


def newsletter(issue):
    words = "orchard society grafting workshop cider tasting rootstock pruning heirloom pears agenda notes"
    return message(f"{words} issue{issue}", "Orchard news", f"Message-ID: <{issue}@orchard.example>\n")


def sorted_by(user, each=12):
    first = 100 * USERS.index(user)
    return [(label, sample(label, first + n)) for label in ("spam", "ham") for n in range(each)]


def everybody_sorts(site, users=USERS):
    for user in users:
        site.teach(*sorted_by(user), user=user)
    return site


@pytest.fixture
def site(tmp_path):
    return everybody_sorts(Site(tmp_path / "site", filter={"min_lessons": 20}))


def verdicts(site, *recipients):
    return [site.judge(raw, *recipients).verdict for raw in (SPAM, HAM)]


def test_users_train_a_new_site_for_a_newcomer_too(tmp_path, new_site):
    site = everybody_sorts(new_site(tmp_path))
    assert verdicts(site, NEWCOMER) == verdicts(site) == verdicts(site, ANN) == ["spam", "ham"]
    assert site.engine.lessons_needed() == (0, 0) and site.counts() == (0, 0, {})
    assert summarise(site.config).origins[0].spam == 36


def test_a_lone_user_has_a_filter_of_their_own(tmp_path):
    site = Site(tmp_path)
    site.teach(*sorted_by(ANN, 30), user=ANN)
    assert verdicts(site, ANN) == ["spam", "ham"] and verdicts(site, BOB) == ["untrained"] * 2
    assert "second user" in summarise(site.config).next_steps[1]


@pytest.mark.parametrize("junked", [[newsletter(1)], [sample("ham", 1000 + n) for n in range(200)]], ids=len)
def test_one_user_cannot_junk_a_colleagues_mail(site, junked):
    give_long_history(site.state, junked[0])  # A stranger's very words are marked after one report.
    site.teach(*[("spam", raw) for raw in junked], user=ANN)
    site.refit()
    assert site.judge(junked[0], ANN).verdict == "spam"
    assert not any(site.judge(raw, BOB).verdict == "spam" for raw in junked)
    assert site.judge(SPAM, BOB).verdict == "spam"


def test_colleagues_who_have_taught_no_ham_do_not_bear_out_just_anything(tmp_path):
    site = Site(tmp_path)
    site.teach(*sorted_by(BOB, 30)[:30], user=BOB)
    junked = [("spam", sample("ham", 1000 + n)) for n in range(40)]
    site.teach(*sorted_by(ANN, 30), *junked, user=ANN)
    assert site.counts(AGREED)[0] <= 60


def test_one_user_cannot_let_spam_in_for_a_colleague(site):
    site.teach(*[("ham", sample("spam", 1000 + n)) for n in range(200)], user=ANN)
    site.refit()
    assert site.judge(SPAM, BOB).verdict == "spam"


def junk_newsletters(site):
    for issue, user in enumerate(USERS):
        site.teach(("spam", newsletter(issue)), user=user)
    assert site.judge(newsletter(9), NEWCOMER).verdict == "spam"


def test_users_agree_on_messages_that_are_only_alike_and_the_administrator_outranks_them(site):
    junk_newsletters(site)
    site.teach(("ham", newsletter(8)), ("ham", newsletter(0)))
    for _ in range(2):
        assert [site.judge(newsletter(issue), NEWCOMER).verdict for issue in (0, 8)] == ["ham", "ham"]
        site.refit()
    assert site.judge(newsletter(0), ANN).verdict == "spam"


def test_what_somebody_wants_is_not_spam_for_everybody(site):
    before = site.counts(AGREED)[0]
    site.teach(("ham", sorted_by(ANN)[0][1]), user=BOB)
    assert site.counts(AGREED)[0] < before


def test_a_word_that_one_person_alone_has_stays_theirs(site):
    before = site.counts(AGREED)[1]
    site.teach(("ham", sample("ham", 50) + b"zebrafish\r\n"), user=ANN)
    assert site.counts(AGREED)[1] == before + 1 and look_up(site.config, ["zebrafish"])[0].ham == 0
    site.teach(("ham", sample("ham", 51) + b"zebrafish\r\n"), user=BOB)
    assert look_up(site.config, ["zebrafish"])[0].ham == 2


def test_two_addresses_of_one_person_do_not_agree(tmp_path):
    site = everybody_sorts(Site(tmp_path), [ANN, BOB])
    assert site.counts(AGREED)[0]
    site.configure(people={"aliases": {BOB: ANN}}).refit()
    assert site.counts(AGREED) == (0, 0, {})


def test_a_shared_lesson_counts_once_for_its_teacher(site, tmp_path):
    site.teach(own := ("ham", sample("ham", 50) + b"zebrafish\r\n"), user=ANN)
    assert site.counts(AGREED)[:2] == (36, 37)
    (plain := Site(tmp_path / "plain")).teach(own, *(one for user in USERS for one in sorted_by(user)))
    hers, everything = (one.result(own[1], ANN).evidence.opinion.layer for one in (site, plain))
    keys = Scan([site.result(own[1]).passages]).bags().keys
    assert (hers.spam, hers.ham) == (everything.spam, everything.ham)
    assert hers.lookup(keys)[:, :4].tolist() == everything.lookup(keys)[:, :4].tolist()


def test_forgetting_is_exact(tmp_path, new_site):
    site = everybody_sorts(new_site(tmp_path), [ANN, BOB])

    def state():
        return site.counts(AGREED), site.scores(ANN), site.scores(BOB), site.scores(CARL)

    before = state()
    site.teach(("spam", SPAM), user=ANN)
    assert state() != before
    site.forget(SPAM, user=ANN)
    assert state() == before
    everybody_sorts(site, [CARL])
    with open_trainer(site.config) as trainer:
        trainer.forget_person(CARL)
        assert not any(CARL in name for name in trainer.store.words.layers())
    assert state() == before


def test_it_can_be_turned_off_and_on(site):
    before = site.scores(ANN)
    site.configure(store={"agreement": False})
    assert verdicts(site, NEWCOMER) == ["untrained"] * 2
    site.refit()
    assert site.counts(AGREED) == (0, 0, {})
    site.configure().refit()
    assert site.scores(ANN) == before


def test_it_survives_a_backup_and_an_export(site, tmp_path):
    back_up(site.config, tmp_path / "backup")
    restore((restored := Site(tmp_path / "restored")).config, tmp_path / "backup", replace=False)
    with open_trainer(site.config) as trainer:
        export(trainer.store, file := io.BytesIO())
    with open_trainer((imported := Site(tmp_path / "imported")).config) as trainer:
        import_lessons(trainer, file.getvalue().splitlines(), "")
    assert restored.scores(ANN) == imported.scores(ANN) == site.scores(ANN)


def test_on_a_busy_site_new_lessons_wait_for_the_daemon_but_a_correction_does_not(site, monkeypatch):
    monkeypatch.setattr(review, "_FEW_LESSONS", 0)
    site.teach(("spam", SPAM), user=ANN)
    assert site.counts(AGREED)[0] == 36
    monkeypatch.setattr(jobs, "_POLL_SECONDS", 0.01)
    with monkeypatch.context() as later:
        later.setattr(review, "_WAIT_SECONDS", 0)
        thread = threading.Thread(target=jobs.review_lessons, args=(site.config, stop := threading.Event()))
        thread.start()
        try:
            wait_until(lambda: summarise(site.config).agreed_spam == 37)
        finally:
            stop.set()
            thread.join()
    site.teach(("ham", SPAM), user=ANN)
    assert site.counts(AGREED)[0] <= 36


def test_stats_says_where_lessons_came_from_and_what_to_do(tmp_path):
    site = everybody_sorts(Site(tmp_path), [ANN, BOB])
    site.teach(("spam", SPAM), teacher="trap", presumed=True)
    [stats] = json_lines("stats", "--config", site.file)
    assert [stats[name] for name in ("spam", "agreed_spam", "users_spam", "ham_needed")] == [25, 24, 24, 1]
    assert [(one["teacher"], one["personal"], one["presumed"], one["spam"]) for one in stats["origins"]] == [
        ("trap", False, True, 1),
        ("command", True, False, 24),
    ]
    text = mailguard("stats", "--config", site.file).stdout.decode()
    assert "site   presumed  Mail to spam traps" in text and "24 of their 24 spam" in text
    assert "mailguard train --ham PATH" in text


def test_a_person_keeps_their_counts_as_they_outgrow_the_packed_form(tmp_path):
    site = Site(tmp_path)
    site.teach(*sorted_by(ANN, 50), user=ANN)
    for lesson, form in ((("spam", SPAM), "mapped"), (("ham", HAM), "mapped"), (None, "packed")):
        site.teach(lesson, user=ANN) if lesson else site.forget(SPAM, HAM, user=ANN)
        keys, counts = site.result(SPAM, ANN).evidence.opinion.layer.words()
        assert (
            dict(zip(keys.tolist(), map(tuple, counts.tolist()), strict=True))
            == site.counts(layer_of(ANN))[2]
        )
        [file, *_] = site.state.glob("snapshot/*.words")
        assert ("packed" in file.name) == (form == "packed")


def test_a_damaged_packed_file_is_never_scored_with(tmp_path):
    site = Site(tmp_path)
    site.teach(*sorted_by(ANN, 30), user=ANN)
    [file] = site.state.glob("snapshot/*.packed.words")
    file.write_bytes(file.read_bytes()[:100] + b"damage" + file.read_bytes()[106:])
    assert site.judge(SPAM, ANN).rule == "scoring-error"
    site.refit()
    assert site.judge(SPAM, ANN).verdict == "spam"


def test_a_refit_after_one_lesson_takes_the_users_in_turns(site, monkeypatch):
    def refitted():
        with open_trainer(site.config) as trainer:
            before = trainer.store.words.layers()
            trainer.refit()
            return [
                user for user in USERS if trainer.store.words.layer(layer_of(user)) != before[layer_of(user)]
            ]

    site.configure(store={"agreement": False}).trained().refit()
    monkeypatch.setattr("mailguard.learning.training.refitting._LESSONS_IN_A_TURN", 1)
    site.teach(("spam", SPAM))
    assert [refitted() for _ in range(4)] == [[ANN], [BOB], [CARL], []]
