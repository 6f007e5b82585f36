import email
import random
import smtplib

import pytest

from benchmarks import mailing_lists
from benchmarks.streams import halves
from mailguard.cli.evaluation.stream import read_index
from tests.support.command import json_lines, mailguard
from tests.support.daemon import Daemon
from tests.support.mail import message, sample, train_on_samples

TOPICS = {
    "travel": "flight gate boarding seat luggage hotel passport departure",
    "bills": "invoice amount due payment balance statement tariff meter",
}


def about(topic, number):
    words = random.Random(f"{topic}{number}").choices(TOPICS[topic].split(), k=20)
    return message(" ".join(words), words[0])


@pytest.fixture
def state(tmp_path):
    options = []
    for topic in TOPICS:
        (tmp_path / topic).mkdir()
        for number in range(10):
            (tmp_path / topic / f"{number}.eml").write_bytes(about(topic, number))
        options += ["--category", topic, tmp_path / topic]
    return train_on_samples(tmp_path / "state", tmp_path, *options)


def checked(state, raw):
    [line] = json_lines("check", "--state-dir", state, "-", stdin=raw)
    return line["verdict"], line.get("category")


def test_check_names_the_category_of_good_mail_only(state):
    assert checked(state, about("travel", 99)) == ("ham", "travel")
    assert checked(state, about("bills", 99)) == ("ham", "bills")
    assert checked(state, sample("ham", 99)) == ("ham", None)
    assert checked(state, sample("spam", 99)) == ("spam", None)


def test_teaching_another_category_moves_the_mail_and_forgetting_removes_it(state, tmp_path):
    mailguard("train", "--state-dir", state, "--category", "trips", tmp_path / "travel")
    assert checked(state, about("travel", 99)) == ("ham", "trips")
    mailguard("forget", "--state-dir", state, tmp_path / "travel")
    assert checked(state, about("travel", 99))[1] not in ("trips", "travel")


def test_delivered_mail_has_our_category_header_and_no_other(state, tmp_path):
    with Daemon(tmp_path / "daemon", state_dir=state) as daemon:
        with smtplib.SMTP("127.0.0.1", daemon.port, "client.test") as client:
            for raw in (about("bills", 99), sample("ham", 99)):
                client.sendmail(
                    "a@example.org", "reader@example.test", b"X-Mailguard-Category: forged\r\n" + raw
                )
        found = [
            email.message_from_bytes(raw).get_all("X-Mailguard-Category", []) for raw in daemon.delivered()
        ]
    assert sorted(found) == [[], ["bills"]]


@pytest.mark.parametrize(("lessons", "recall", "precision"), [(1000, 90, 72), (50, 40, 85)])
@pytest.mark.slow
def test_real_mail_is_sorted_into_its_lists(corpus, tmp_path, lessons, recall, precision):
    earlier, later = halves(
        mailing_lists.by_list(read_index(corpus("spamassassin") / "index"), tmp_path / "mail")
    )
    mailguard("train", "--state-dir", tmp_path / "state", *mailing_lists.train_options(earlier, lessons))
    lines = json_lines("check", "--state-dir", tmp_path / "state", *(path for _, path in later))
    rates = mailing_lists.rates([name for name, _ in later], [line.get("category", "") for line in lines])
    assert rates[1] >= recall and rates[2] >= precision
