import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.soak.faults import FAULTS
from tests.soak.ledger import HAM, Ledger
from tests.soak.surroundings import Clock
from tests.soak.traffic import FRONT_ENDS
from tests.support.postgres import Postgres
from tests.support.shared import program

ROOT = Path(__file__).parents[2]
# For each: the fault that exposes it, what the run must say, and the change to the product.
SABOTAGE = {
    "acknowledges what the next hop never took": (
        "next hop hangs up at end",
        "were lost",
        ("delivery/relay.py", "link.needs_reset = False\n", 'replies = [Reply(250, "Ok")]\n'),
    ),
    "passes on half a message": (
        "clients vanish",
        "cut short",
        (
            "server/frontends/smtp/dialogue.py",
            "BLOCK_BYTES)):\n",
            "BLOCK_BYTES)):\n" + " " * 16 + "return decoder.message(), None\n",
        ),
    ),
    "bounces mail when its disk is full": (
        "quarantine full",
        "refused for good",
        ("filter/holding.py", "Reply(451,", "Reply(554,"),
    ),
    "trusts a damaged snapshot": (
        "snapshot inverted",
        "got the verdict",
        ("store/table_files.py", "os.fstat(self._descriptor).st_mtime_ns != self._modified", "False"),
    ),
    "counts lessons that it does not keep": (
        "several trainers",
        "differ from its lessons",
        ("store/words.py", "LayerRow(old.spam + spam,", "LayerRow(old.spam + spam + 1,"),
    ),
    "lets mail by while the scanner is down": (
        "scanner killed",
        "is infected, and was delivered",
        ("filter/checks/network/virus.py", ', "defer", RuleCode.UNSCANNED)', ")"),
    ),
    "believes a wrong clock": (
        "clock ahead at expiry",
        "were lost",
        ("core/clock.py", "return Horizon(before, ", "return Horizon(now - days * _DAY) or ("),
    ),
    "drops what it is told to release": (
        "release to a failing hop",
        "released messages were lost",
        ("services/release.py", "replies = asyncio.run(", 'replies = [Reply(250, "Ok")] or ('),
    ),
    "skips the lists for a bad part": (
        "bad parts",
        "got the verdict",
        (
            "filter/engine.py",
            "run_local_checks(self._checks, mail)",
            "mail.message.content.unread or run_local_checks(self._checks, mail)",
        ),
    ),
    "keeps something of each message": (
        "next hop down",
        "the worker grows",
        (
            "filter/gateway.py",
            "        self._recorder.record(",
            "        globals()[mail.envelope.id] = 'x' * 30_000\n        self._recorder.record(",
        ),
    ),
}


@pytest.fixture(autouse=True)
def _what_it_needs(tmp_path):
    unshare = ["unshare", "--mount"]
    tries = [*unshare, "true"], [*unshare, "--map-current-user", "--keep-caps", "true"]
    if not shutil.which("unshare") or all(subprocess.run(command).returncode for command in tries):
        pytest.skip("needs Linux and the right to make a mount namespace")
    # Each of these skips the test if what it runs is absent.
    program("clamd")
    Postgres()
    Clock(tmp_path)


def soak(*options, folder=ROOT):
    command = [sys.executable, "-m", "tests.soak", *options]
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def test_no_fault_costs_a_message():
    done = soak()
    assert done.returncode == 0, done.stdout
    assert f"\n{len(FAULTS)} faults" in done.stdout
    ways = [f"{what} {name}" for name in FRONT_ENDS for what in ("by", "viruses stopped at")]
    for event in (*ways, "with sqlite", "with postgresql", "released", "deleted", "damaged and denied"):
        assert re.search(rf"\b{event}: [1-9]", done.stdout), event


def test_a_run_that_is_stopped_early_is_settled():
    done = soak("--store", "sqlite", "--only", "next hop down", "--messages", "1000000", "--minutes", "0.1")
    assert done.returncode == 0 and done.stdout.endswith("passed, but stopped early\n"), done.stdout
    assert re.search(r"[1-9]\d* acknowledged, 0 lost", done.stdout)


def test_second_copies_are_counted():
    ledger = Ledger(seed=1)
    for copies in (1, 3):
        number, raw = ledger.compose(HAM)
        ledger.acknowledge(number)
        for _ in range(copies):
            ledger.delivered(b"X-Mailguard: ham; score=0\r\nX-Spam-Status: No\r\n" + raw)
    assert ledger.balance()["second copies"] == 2 and not ledger.problems


@pytest.mark.parametrize("flaw", SABOTAGE)
def test_the_run_fails_a_product_that(flaw, tmp_path):
    fault, complaint, (file, sound, broken) = SABOTAGE[flaw]
    for package in ("mailguard", "tests"):
        shutil.copytree(ROOT / package, tmp_path / package)
    source = tmp_path / "mailguard" / file
    assert sound in source.read_text()
    source.write_text(source.read_text().replace(sound, broken))
    # A run ends at the first problem, but loss, growth and what is held may show only when it is settled.
    size = ["--faults", "2" if "lost" in complaint or "short" in complaint else "40"]
    if "grows" in complaint:
        size = ["--faults", "12", "--messages", "3000"]
    done = soak("--store", "sqlite", "--only", fault, *size, folder=tmp_path)
    assert done.returncode == 1 and complaint in done.stdout.rpartition("FAILED: ")[2], done.stdout
