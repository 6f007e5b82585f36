import pytest
from click.testing import CliRunner

from mailguard.cli.doctor import doctor
from mailguard.cli.history import history
from mailguard.cli.store import copy


@pytest.mark.parametrize(
    ("command", "topics"),
    [
        (copy, ["held mail,", "suspensions", "users' links"]),
        (doctor, ["clamd", "the history", "the quarantine"]),
        (history, ["queue id"]),
    ],
)
def test_help_names_what_the_command_covers(command, topics):
    text = " ".join(CliRunner().invoke(command, ["--help"]).output.split())
    assert [topic for topic in topics if topic not in text] == []
