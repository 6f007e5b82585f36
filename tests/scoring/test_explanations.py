import math

import pytest
import yaml

from tests.support.command import json_lines
from tests.support.mail import message, train_on_samples

MIXED = message("The prize for the meeting: Lunch, LUNCH and a cheap lunch. Click the novel agenda!", "Offer")


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explain")
    return train_on_samples(folder / "state", folder)


@pytest.mark.parametrize("scorer", ["corrected", "graham", "multinomial", "binary", "bernoulli"])
def test_the_weights_sum_to_the_score(state, scorer):
    options = "--state-dir", state, "--scorer", scorer, "-"
    [checked] = json_lines("check", *options, stdin=MIXED)
    [explained] = json_lines("explain", "--top", 5, *options, stdin=MIXED)
    total = explained["start"] + sum(clue["weight"] for clue in explained["clues"]) + explained["others"]
    if abs(total) > 15:
        total = math.copysign(15 + math.log1p(abs(total) - 15), total)
    assert len(explained["clues"]) == 5 and explained["others"]
    assert math.log(checked["score"] / (1 - checked["score"])) == pytest.approx(total, abs=1e-4)


def test_a_stop_word_is_ignored_in_any_case(tmp_path):
    lesson = tmp_path / "spam/cased.eml"
    lesson.parent.mkdir()
    lesson.write_bytes(MIXED)
    state = train_on_samples(tmp_path / "state", tmp_path, count=3)
    config = tmp_path / "config.yaml"
    config.write_text(yaml.safe_dump({"filter": {"bayes": {"stop_words": ["lunch"]}}}))

    def words(*options):
        [found] = json_lines(
            "explain", "--top", 0, "--scorer", "binary", "--state-dir", state, lesson, *options
        )
        return {clue["word"] for clue in found["clues"]}

    assert words() - words("--config", config) == {"lunch", "Lunch", "LUNCH"}
