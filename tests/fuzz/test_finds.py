"""What fuzzing has found stays mended, and every target still fits its parser."""

from pathlib import Path

import pytest

from tests.fuzz.targets import TARGETS

FINDS = sorted(Path(__file__).parent.glob("finds/*"))


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_parses_its_seeds_and_its_finds(name):
    inputs = TARGETS[name].seeds()
    assert inputs
    for data in (*inputs, *(file.read_bytes() for file in FINDS if file.name.startswith(f"{name}-"))):
        TARGETS[name].parse(data)


def test_every_find_has_a_target():
    assert {file.name.partition("-")[0] for file in FINDS} <= set(TARGETS)
