import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.soak.faults import FAULTS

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
            "frontends/smtp/dialogue.py",
            "BLOCK_BYTES)):\n",
            "BLOCK_BYTES)):\n" + " " * 16 + "return decoder.message(), None\n",
        ),
    ),
    "bounces mail when its disk is full": (
        "quarantine full",
        "refused for good",
        ("pipeline/acting.py", "Reply(451,", "Reply(554,"),
    ),
    "trusts a damaged snapshot": (
        "snapshot inverted",
        "got the verdict",
        ("store/snapshot.py", "os.stat(self._path).st_mtime_ns != self._modified", "False"),
    ),
    "counts lessons that it does not keep": (
        "several trainers",
        "differ from its lessons",
        ("store/words.py", "LayerRow(old.spam + spam,", "LayerRow(old.spam + spam + 1,"),
    ),
}


@pytest.fixture(autouse=True)
def _mount_namespaces():
    tries = ["unshare", "--mount", "true"], ["unshare", "--mount", "--map-root-user", "true"]
    if not shutil.which("unshare") or all(subprocess.run(command).returncode for command in tries):
        pytest.skip("needs Linux and the right to make a mount namespace")


def soak(*options, folder=ROOT):
    command = [sys.executable, "-m", "tests.soak", *options]
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def test_no_fault_costs_a_message():
    done = soak()
    assert done.returncode == 0, done.stdout
    assert f"\n{len(FAULTS)} faults" in done.stdout


@pytest.mark.parametrize("flaw", SABOTAGE)
def test_the_run_fails_a_product_that(flaw, tmp_path):
    fault, complaint, (file, sound, broken) = SABOTAGE[flaw]
    for package in ("mailguard", "tests"):
        shutil.copytree(ROOT / package, tmp_path / package)
    source = tmp_path / "mailguard" / file
    assert sound in source.read_text()
    source.write_text(source.read_text().replace(sound, broken))
    done = soak("--only", fault, "--faults", "3", folder=tmp_path)
    assert done.returncode == 1 and complaint in done.stdout.rpartition("FAILED: ")[2], done.stdout
