"""What the second opinion does to a verdict, and when it is not heard."""

import json
import shutil
import subprocess
import sys

import pytest
from msgspec import structs

from mailguard.cli.evaluation.model import ScratchModel
from mailguard.cli.evaluation.stream import labelled_mail
from mailguard.config.cutoffs import Policy
from mailguard.core.envelope import Envelope
from mailguard.core.verdict import RuleCode
from mailguard.filter.decide import decide
from mailguard.filter.word_score import WordScore
from mailguard.learning.mailboxes import Message
from mailguard.scoring.scores import log_odds_of, logistic
from mailguard.scoring.semantic import encoder
from mailguard.scoring.semantic.neighbours import Nearest, Neighbour, Points, with_meaning
from mailguard.store import recent_embeddings
from mailguard.store.snapshot import snapshot_dir
from tests.support.command import json_lines, mailguard
from tests.support.mail import GTUBE, message, sample
from tests.support.meaning import LESSONS, LIKE_HAM, LIKE_SPAM, asking, meaning
from tests.support.site import Site

ANN, BOB = "ann@example.test", "bob@example.test"
PRIVATE = message("Sweepstake jackpots! Gamble, win cash reward, bargains.", "Ann's secret")
TURKISH = message("Yarınki toplantının gündemini ekte gönderiyorum, iyi çalışmalar dilerim.", "Toplantı")


@pytest.fixture(scope="module")
def taught(model, tmp_path_factory):
    return Site(tmp_path_factory.mktemp("taught"), **asking(model)).trained(LESSONS)


@pytest.fixture
def site(taught, model, tmp_path):
    shutil.copytree(taught.state, tmp_path / "state")
    return Site(tmp_path, **asking(model))


def test_meaning_tells_apart_what_the_words_cannot(site):
    spam, ham = site.result(LIKE_SPAM), site.result(LIKE_HAM)
    site.configure()
    assert (meaning(spam).outcome, meaning(ham).outcome) == ("spam", "ham")
    assert spam.overall.score > site.judge(LIKE_SPAM).score
    assert ham.overall.score < site.judge(LIKE_HAM).score


@pytest.mark.parametrize("raw", [sample("spam", 900), sample("ham", 900), message(GTUBE)], ids=range(3))
def test_clear_mail_is_not_asked_about(taught, raw):
    assert meaning(taught.result(raw)) is None


@pytest.mark.parametrize(
    ("rule", "weight", "verdict"),
    [(RuleCode.SCORE, 1, "spam"), (RuleCode.UNFAMILIAR, 1, "unsure"), (RuleCode.UNFAMILIAR, -4, "ham")],
)
def test_meaning_cannot_make_unfamiliar_mail_spam(taught, rule, weight, verdict):
    by_words = structs.replace(taught.result(LIKE_SPAM).evidence.opinion, score=logistic(2), rule=rule)
    words = WordScore.of(with_meaning(by_words, weight))
    assert decide([], words, Policy(taught.config.filter), Envelope()).verdict == verdict


def test_the_english_model_is_not_heard_on_another_language(site):
    result = site.result(TURKISH)
    assert meaning(result).outcome == "illegible"
    assert result.overall == site.configure().judge(TURKISH)


def test_lessons_that_the_model_could_not_read_are_nobodys_neighbours():
    points = Points.of([bytes(2), bytes([127, 0])], ["unread", "read"], 2)
    assert points.nearest(bytes([127, 0])) == Nearest([Neighbour(1.0, "read")], 1)


def test_a_correction_is_not_argued_with(site):
    site.teach(("ham", LIKE_SPAM), user=ANN)
    result = site.result(LIKE_SPAM, ANN)
    assert (result.overall.verdict, meaning(result)) == ("ham", None)


def test_explain_names_the_nearest_lessons_and_its_sum_holds(site, tmp_path):
    site.teach(("spam", PRIVATE))
    (file := tmp_path / "new.eml").write_bytes(LIKE_SPAM)
    text = mailguard("explain", "--config", site.file, file).stdout.decode()
    assert 'The nearest spam lessons: "Ann\'s secret" (0.' in text
    assert "(meaning)" in text
    [told] = json_lines("explain", "--config", site.file, "--top", 0, file)
    total = told["start"] + sum(clue["weight"] for clue in told["clues"]) + told["others"]
    assert total == pytest.approx(log_odds_of(told["score"]), abs=1e-3)


def test_a_users_lesson_counts_and_is_named_for_them_alone(site, model):
    site.configure(**asking(model), store={"agreement": False})
    before = site.result(LIKE_SPAM, BOB)
    site.teach(("spam", PRIVATE), user=ANN)
    assert "Ann's secret" in meaning(site.result(LIKE_SPAM, ANN)).sentence
    assert site.judge(LIKE_SPAM, BOB) == before.overall
    for recipients in ((), (BOB,), (ANN, BOB), (BOB, ANN)):
        assert meaning(site.result(LIKE_SPAM, *recipients)) == meaning(before)


def test_agreed_lessons_count_for_all_without_their_names(model, tmp_path):
    site = Site(tmp_path, **asking(model))
    for user in range(4):
        numbers = range(10 * user, 10 * user + 10)
        lessons = [(label, sample(label, n)) for label in ("spam", "ham") for n in numbers]
        site.teach(*lessons, user=f"user{user}@example.test")
    found = meaning(site.result(LIKE_SPAM, BOB))
    assert (found.outcome, found.sentence.count("unnamed")) == ("spam", 6)


def test_what_the_site_took_from_a_users_mail_is_not_named(site):
    site.teach(("spam", PRIVATE), teacher="adopt")
    assert "spam lessons: unnamed (" in meaning(site.result(LIKE_SPAM)).sentence
    assert not any(b"Ann's secret" in file.read_bytes() for file in site.state.rglob("*") if file.is_file())


@pytest.mark.parametrize("fault", ["no model", "broken model", "another model", "damaged snapshot"])
def test_the_words_decide_after_a_fault(site, other_model, tmp_path, fault, caplog):
    if fault == "broken model":
        shutil.copytree(other_model, tmp_path / "model")
        (tmp_path / "model" / encoder.NETWORKS[0]).write_bytes(b"version https://git-lfs")
    if fault == "damaged snapshot":
        [file] = snapshot_dir(site.state).glob("*.embeddings")
        file.write_bytes(file.read_bytes()[:-9])
    else:
        site.configure(**asking(other_model if fault == "another model" else tmp_path / "model"))
    result, _ = site.result(LIKE_SPAM), site.result(LIKE_HAM)
    assert meaning(result).sentence.startswith("The words decided alone")
    assert len(caplog.records) == 1
    assert result.overall == site.configure().judge(LIKE_SPAM)


def test_a_few_embedded_lessons_do_not_speak_for_many(model, tmp_path):
    site = Site(tmp_path).trained().configure(**asking(model))
    site.teach(("spam", sample("spam", 100)), ("ham", sample("ham", 100)))
    assert meaning(site.result(LIKE_SPAM)).outcome == "untrained"


def test_only_the_newest_lessons_are_published(site, monkeypatch):
    monkeypatch.setattr(recent_embeddings, "SITE_LESSONS", 25)
    monkeypatch.setattr("time.time", lambda: 2**32)
    site.teach(("spam", PRIVATE))
    [file] = snapshot_dir(site.state).glob("*.embeddings")
    spam, ham = recent_embeddings.read_recent(file)
    assert (len(spam), len(ham), spam[0].subject) == (25, 25, "Ann's secret")


def test_evaluate_judges_as_the_engine_does(site):
    def labelled(lessons):
        return labelled_mail([(label == "spam", Message("", raw)) for label, raw in lessons], site.config)

    samples = [(label, sample(label, n)) for label in ("spam", "ham") for n in range(LESSONS)]
    scratch = ScratchModel.fitted(site.config.filter, labelled(samples))
    for lesson in (("spam", PRIVATE), ("ham", PRIVATE), ("ham", sample("spam", 3))):
        site.teach(lesson)
        scratch.teach(*labelled([lesson]))
        for raw in (LIKE_SPAM, LIKE_HAM, TURKISH):
            result = site.result(raw)
            assert meaning(result).outcome in (("illegible",) if raw is TURKISH else ("spam", "ham"))
            assert scratch.judge(*labelled([("ham", raw)])).decision.score == pytest.approx(
                result.overall.score
            )


def test_evaluate_says_that_it_asked_and_refuses_a_missing_model(site, tmp_path):
    for label, raw in (("spam", LIKE_SPAM), ("ham", LIKE_HAM)):
        (tmp_path / label).write_bytes(raw)
    command = "evaluate", "--config", site.file, "--spam", tmp_path / "spam", "--ham", tmp_path / "ham"
    assert "second opinion" in json.loads(mailguard(*command, "--json").stdout)["mode"]
    site.configure(**asking(tmp_path / "none"))
    assert b"has no model" in mailguard(*command, succeed=False).stderr


@pytest.mark.parametrize(
    ("is_set", "raw", "expected"),
    [
        (False, LIKE_SPAM, []),
        (True, sample("ham", 900), ["mailguard.scoring.semantic"]),
        (True, LIKE_SPAM, ["mailguard.scoring.semantic", "onnxruntime"]),
    ],
    ids=["unset", "clear", "doubtful"],
)
def test_check_loads_only_what_it_needs_and_never_the_hubs_client(site, is_set, raw, expected):
    if not is_set:
        site.configure()
    command = [sys.executable, "-X", "importtime", "-m", "mailguard", "check", "--config", site.file, "-"]
    lines = subprocess.run(command, input=raw, capture_output=True, check=True).stderr.decode().splitlines()
    loaded = {line.rpartition("|")[2].strip() for line in lines}
    assert sorted(loaded & {"mailguard.scoring.semantic", "onnxruntime", "huggingface_hub"}) == expected
