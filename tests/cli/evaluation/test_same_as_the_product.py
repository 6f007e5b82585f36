"""What `evaluate` reports is what `train` and `check` would have done with the same settings."""

import contextlib
import json
import random

import pytest
import yaml

from mailguard.cli import cli
from tests.support.mail import GTUBE, VOCABULARY, message

SCORERS = ["corrected", "graham", "fisher", "multinomial", "binary", "bernoulli"]
SETTINGS = {
    "min_lessons": 3,
    "spam_above": 0.8,
    "ham_below": 0.2,
    "subject_tag": "JUNK:",
    "bayes": {"drop_most_frequent": 7, "stop_words": ["lunch", "prize"]},
}


def hard_mail():
    """Classes that overlap, so that the order of lessons matters, and every special case."""
    chance, mail = random.Random(0), []
    for number in range(40):
        label = "spam" if number % 5 < 2 else "ham"
        words = [*VOCABULARY[label].split(), *" ".join(VOCABULARY.values()).split(), f"rare{number}"]
        mail.append((label, message(" ".join(chance.choices(words, k=14)), chance.choice(words))))
    mail.insert(2, ("spam", message(GTUBE)))
    mail.insert(12, ("spam", mail[0][1].replace(b"Subject: ", b"X-Copy: yes\r\nSubject: JUNK: ")))
    mail.insert(18, ("ham", b"X-Other: copy\r\n" + mail[1][1]))
    mail.insert(22, ("spam", mail[3][1]))
    return mail


@pytest.fixture(autouse=True)
def _keep_our_priority(monkeypatch):
    """`train` lowers that of its process for good, and here the tests that follow would inherit it."""
    monkeypatch.setattr("os.nice", lambda increment: 0)


class Bench:
    """Runs the commands in this process, since a replay needs hundreds of them."""

    def __init__(self, folder):
        self.folder, self.mail = folder, []
        (folder / "config.yaml").write_text(yaml.safe_dump({"filter": SETTINGS}))
        for number, (label, raw) in enumerate(hard_mail()):
            self.mail.append((label, folder / f"{number}.eml"))
            self.mail[-1][1].write_bytes(raw)
        (folder / "index").write_text("".join(f"{label} {path.name}\n" for label, path in self.mail))

    def run(self, *arguments, state="state"):
        arguments += ("--config", self.folder / "config.yaml", "--state-dir", self.folder / state)
        with (self.folder / "output").open("w") as output, contextlib.redirect_stdout(output):
            cli(list(map(str, arguments)), standalone_mode=False)
        return (self.folder / "output").read_text()

    def train(self, mail, **state):
        self.run("train", *(f"--{label}={path}" for label, path in mail), **state)

    def check(self, path, scorer="corrected", **state):
        return json.loads(self.run("check", "--json", "--scorer", scorer, path, **state))

    def evaluate(self, *options):
        """The findings, and each scorer's scores."""
        out = self.folder / "scores"
        report = json.loads(
            self.run("evaluate", "--index", self.folder / "index", "--json", "--scores", out, *options)
        )
        rows = [map(float, line.split()[1:]) for line in out.read_text().splitlines()]
        return report["scorers"], list(zip(*rows, strict=True))


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def assert_same(found, scores, mail, checks):
    assert scores == pytest.approx([line["score"] for line in checks], rel=1e-6)
    verdicts = [(label, line["verdict"]) for (label, _), line in zip(mail, checks, strict=True)]
    for label, row in found["confusion"].items():
        assert row == {verdict: verdicts.count((label, verdict)) for verdict in row}
    start = found["before_training"]["spam"] + found["before_training"]["ham"]
    assert {verdict for _, verdict in verdicts[:start]} <= {"untrained", "spam"}
    assert "untrained" not in {verdict for _, verdict in verdicts[start:]}
    assert found["before_training"]["spam_marked"] == verdicts[:start].count(("spam", "spam"))
    caught, marked = verdicts[start:].count(("spam", "spam")), verdicts[start:].count(("ham", "spam"))
    judged = sum(label == "spam" for label, _ in verdicts[start:])
    assert found["recall"] == pytest.approx(100 * caught / judged)
    assert found["precision"] == (100 * caught / (caught + marked) if caught + marked else None)
    wrong = {
        str(path)
        for (_, path), (label, verdict) in zip(mail, verdicts, strict=True)
        if verdict != "untrained" and (label == "spam") != (verdict == "spam")
    }
    assert {one["source"] for one in found["misjudged"]} == wrong


def test_a_replay_with_every_scorer(bench):
    checks = []
    for label, path in bench.mail:
        checks.append([bench.check(path, scorer) for scorer in SCORERS])
        bench.train([(label, path)])
    findings, scores = bench.evaluate("--scorer", "all")
    assert [found["scorer"] for found in findings] == SCORERS
    for found, own_scores, own_checks in zip(findings, scores, zip(*checks, strict=True), strict=True):
        assert_same(found, own_scores, bench.mail, own_checks)


@pytest.mark.parametrize(("feedback", "delay"), [("delayed", 4), ("mistakes", 0), ("mistakes", 2)])
def test_a_replay_with_less_feedback(bench, feedback, delay):
    checks, taught = [], 0
    for at, (_, path) in enumerate(bench.mail):
        checks.append(bench.check(path))
        due = at - delay
        if due >= 0 and (feedback == "delayed" or checks[due]["verdict"] != bench.mail[due][0]):
            bench.train([bench.mail[due]])
            taught += 1
    assert taught < len(bench.mail)
    [found], [scores] = bench.evaluate("--feedback", feedback, "--delay", delay)
    assert_same(found, scores, bench.mail, checks)


def test_a_hold_out_with_every_scorer(bench):
    earlier, later = bench.mail[:33], bench.mail[33:]
    bench.train(earlier)
    for scorer, found, scores in zip(
        SCORERS, *bench.evaluate("--holdout", 0.25, "--scorer", "all"), strict=True
    ):
        assert_same(found, scores, later, [bench.check(path, scorer) for _, path in later])


def test_a_hold_out_does_not_judge_copies_of_its_lessons(bench):
    _, [scores] = bench.evaluate("--holdout", 0.75)
    assert len(scores) == 33 - 3


def test_folds(bench):
    copies, dealt, folds = {12: 0, 18: 1, 22: 3}, {"spam": 0, "ham": 0}, []
    for at, (label, _) in enumerate(bench.mail):
        folds.append(folds[copies[at]] if at in copies else dealt[label] % 3)
        dealt[label] += at not in copies
    for fold in range(3):
        bench.train([one for one, own in zip(bench.mail, folds, strict=True) if own != fold], state=str(fold))
    checks = [bench.check(path, state=str(fold)) for (_, path), fold in zip(bench.mail, folds, strict=True)]
    [found], [scores] = bench.evaluate("--folds", 3)
    assert_same(found, scores, bench.mail, checks)
