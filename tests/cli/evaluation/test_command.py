import re
from html.parser import HTMLParser

import pytest

from mailguard.cli.common.everyday import everyday_mail
from mailguard.cli.evaluation.metrics import Ranking
from mailguard.cli.evaluation.page import as_steps
from tests.support.command import json_lines, mailguard
from tests.support.mail import sample, train_on_samples, write_samples

ODD_NAME = "<img src=x>&amp;\x1b[2J.eml"
SCAM = b"""From: Barrister <claims@gmail.com>
Reply-To: transfer.office@yahoo.com
Subject: URGENT BUSINESS PROPOSAL

Dear friend, my late client left a fund of ten million dollars, and I want you to stand as next of kin.
Send me your full name and bank account for the transfer.
"""


@pytest.fixture(scope="module")
def mail(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mail")
    write_samples(folder / "spam", "spam", range(40))
    write_samples(folder / "ham", "ham", range(79))
    (folder / "ham" / ODD_NAME).write_bytes(sample("spam", 99))
    (folder / "with space.eml").write_bytes(
        b"From a@example.org Tue Dec  1 10:00:00 2026\n" + sample("ham", 0)
    )
    (folder / "empty").touch()
    return folder


@pytest.fixture
def folders(mail):
    return "--spam", mail / "spam", "--ham", mail / "ham"


def test_folders_are_mixed_evenly_and_repeatably(folders, tmp_path):
    for name in ("first", "second"):
        mailguard("evaluate", *folders, "--scores", tmp_path / name)
    assert (tmp_path / "first").read_text().split()[::2] == ["ham", "spam", "ham"] * 40
    assert (tmp_path / "first").read_text() == (tmp_path / "second").read_text()


def test_outputs_go_to_standard_output_or_over_their_earlier_selves(folders, tmp_path):
    for _ in range(2):
        mailguard("evaluate", *folders, "--scores", "scores", "--html", "page", cwd=tmp_path)
    done = mailguard("evaluate", *folders, "--scores", "-", cwd=tmp_path)
    assert done.stdout == (tmp_path / "scores").read_bytes()
    assert b"Summary" in done.stderr


def test_the_state_directory_is_not_created_read_or_changed(folders, tmp_path):
    state = tmp_path / "state"
    alone = json_lines("evaluate", *folders, "--state-dir", state)
    assert not state.exists()
    train_on_samples(state, tmp_path)
    before = {path: path.stat().st_mtime_ns for path in (state, *state.rglob("*"))}
    assert json_lines("evaluate", *folders, "--state-dir", state) == alone
    assert {path: path.stat().st_mtime_ns for path in (state, *state.rglob("*"))} == before


def test_the_scorer_comes_from_the_config(folders, tmp_path):
    (tmp_path / "config.yaml").write_text("filter: {scorer: fisher}")
    [report] = json_lines("evaluate", *folders, "--config", tmp_path / "config.yaml")
    assert [found["scorer"] for found in report["scorers"]] == ["fisher"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= dict(attributes).keys()

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.parametrize("mode", [(), ("--holdout", 0.2), ("--folds", 4)])
def test_the_reports_stand_alone_and_keep_names_as_text(mail, folders, tmp_path, mode):
    scorers = "--scorer", "corrected", "--scorer", "graham"
    text = mailguard(
        "evaluate", *folders, *mode, *scorers, "--html", tmp_path / "report.html"
    ).stdout.decode()
    page, name = Page(tmp_path / "report.html"), f"{mail}/ham/<img src=x>&amp;\\x1b[2J.eml"
    assert name in text and name in page.texts
    assert (page.tags.count("svg"), page.tags.count("polyline"), page.tags.count("style")) == (4, 4, 1)
    assert not {"script", "img", "link"} & set(page.tags) and not {"src", "href", "style"} & page.attributes


def test_the_reports_say_what_the_figures_count(folders, tmp_path):
    [found] = json_lines("evaluate", *folders)[0]["scorers"]
    early = found["before_training"]
    text = mailguard("evaluate", *folders, "--html", tmp_path / "report.html").stdout.decode()
    for report in (text, " ".join(Page(tmp_path / "report.html").texts)):
        report = " ".join(report.split())
        assert f"leave out the {early['spam'] + early['ham']} that came before" in report
        assert "The starter was fitted on public corpora" in report
        assert "Of 80 model-written everyday messages" in report
    assert b"starter" not in mailguard("evaluate", *folders, "--scorer", "graham").stdout


def test_what_the_starter_marks_before_training_is_counted_apart(mail, tmp_path):
    (tmp_path / "spam").write_bytes(SCAM)
    (tmp_path / "ham").write_bytes(SCAM + b"I await your urgent reply, and God bless you.")
    scams = "--spam", tmp_path / "spam", "--ham", tmp_path / "ham"
    [found] = json_lines("evaluate", *scams, "--ham", mail / "ham/00000.eml", "--delay", 9)[0]["scorers"]
    assert found["before_training"] == {"spam": 1, "ham": 2, "spam_marked": 1, "ham_marked": 1}
    assert (found["recall"], found["ham_marked"]) == (None, None)
    assert [mistake["source"] for mistake in found["misjudged"]] == [str(tmp_path / "ham")]


def test_everyday_mail_is_tried_on_the_model_and_never_taught(mail, tmp_path):
    """This site's spam is copies of the invoices."""
    invoices = [message.raw for message in everyday_mail() if message.source == "invoice"]
    (tmp_path / "fakes").mkdir()
    for number, raw in enumerate(invoices * 3):
        (tmp_path / f"fakes/{number}.eml").write_bytes(raw.replace(b"Subject: ", b"Subject: %d " % number))
    command = "evaluate", "--spam", tmp_path / "fakes", "--ham", mail / "ham"
    [found] = json_lines(*command)[0]["scorers"]
    assert found["everyday"]["marked"].count("invoice") == len(invoices) == 10
    assert sum(sum(row.values()) for row in found["confusion"].values()) == 110
    assert re.search(r"invoice: 10.*train --ham", " ".join(mailguard(*command).stdout.decode().split()))


def test_tied_scores_are_drawn_as_a_step():
    # One ham in two ties with all the spam, so no cutoff catches any without marking it.
    corners = Ranking([True, True, False, False], [1, 1, 1, 0]).roc()
    assert as_steps(corners) == [(0, 100), (50, 100), (50, 0), (100, 0)]


def test_too_little_mail_is_still_ranked(mail, tmp_path):
    one_each = "--spam", mail / "spam/00000.eml", "--ham", mail / "ham/00000.eml"
    done = mailguard("evaluate", *one_each, "--scorer", "all", "--html", tmp_path / "report.html")
    assert b"25 lessons of each class" in done.stderr
    assert not re.search(rb"\bnan\b", done.stdout + (tmp_path / "report.html").read_bytes())


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", " \n\n"), ("utf-8", "\r")]
)
def test_an_index_as_people_save_it(mail, tmp_path, encoding, newline):
    def scores(data):
        (mail / tmp_path.name).write_bytes(data)
        mailguard("evaluate", "--index", mail / tmp_path.name, "--scores", tmp_path / "scores")
        return (tmp_path / "scores").read_text()

    clean = scores(b"spam spam/00000.eml\nham ham/00000.eml\nspam empty\nham ham/00001.eml\n")
    lines = ["SPAM\tspam/00000.eml", "Ham  with space.eml", " spam ./empty", f"ham {mail}/ham/00001.eml"]
    assert scores(newline.join(lines).encode(encoding)) == clean
    assert len(clean.splitlines()) == 4


@pytest.mark.parametrize(
    ("index", "options", "cause"),
    [
        ("spam a\njunk b", (), "line 2: expected 'spam FILE' or 'ham FILE'"),
        ("spam a\nham lost", (), "line 2: there is no file"),
        ("spam a\nspam b", (), "2 spam and 0 ham"),
        ("", (), "0 spam and 0 ham"),
        ("spam a\nham b", ("--spam", "a"), "either --index"),
        ("spam a\nham b", ("--scorer", "best"), "expected corrected"),
        ("spam a\nham b", ("--folds", 2), "2 distinct messages of each class"),
        ("spam a\nham b", ("--holdout", 0.5), "both spam and ham"),
        ("spam a\nham b", ("--holdout", "nan"), "--holdout"),
        ("spam a\nham b", ("--holdout", 0.5, "--delay", 3), "Choose one"),
        ("spam a\nham b", ("--html", "nowhere/report.html"), "no folder nowhere"),
        ("spam a\nham b", ("--scores", "index"), "would be overwritten"),
        ("spam a\nham b", ("--scores", "a"), "holds mail"),
        ("spam a\nham b", ("--scores", "-", "--json"), "standard output"),
    ],
)
def test_bad_input_is_named(tmp_path, index, options, cause):
    for name, data in (("index", index.encode()), ("a", sample("spam", 0)), ("b", sample("ham", 0))):
        (tmp_path / name).write_bytes(data)
    done = mailguard("evaluate", "--index", "index", *options, cwd=tmp_path, succeed=False)
    assert cause in done.stderr.decode()
    assert (tmp_path / "index").read_text() == index
