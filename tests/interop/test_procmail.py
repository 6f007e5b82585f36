"""The real procmail, on the recipe in the manual."""

import mailbox
import re
import subprocess
import sysconfig
import textwrap

from tests.support.mail import GTUBE, message
from tests.support.shared import PROJECT, program


def deliver(folder, raw, config=""):
    recipe = re.search(r"(?m)^    :0fw\n(?:    .*\n|\n)+", (PROJECT / "docs/pipe.md").read_text())[0]
    (folder / "config").write_text(config or f"state_dir: {folder}/state")
    settings = f"PATH={sysconfig.get_path('scripts')}:/usr/bin\nMAILGUARD_CONFIG={folder}/config\n"
    places = f"MAILDIR={folder}\nDEFAULT={folder}/inbox\nORGMAIL={folder}/inbox\n"
    (folder / "rc").write_text(settings + places + textwrap.dedent(recipe))
    line = b"From sender@example.org  Tue Dec  1 10:00:00 2026\n"
    subprocess.run([program("procmail"), "-m", folder / "rc"], input=line + raw, check=True, timeout=60)


def test_spam_is_filed_and_a_failure_loses_nothing(tmp_path):
    deliver(tmp_path, message(GTUBE, newline="\n"))
    deliver(tmp_path, b"X-Spam-Flag: YES\n" + message("first", newline="\n"))
    deliver(tmp_path, message("second", newline="\n"), config="filter: [")
    (spam,) = mailbox.mbox(tmp_path / "Junk")
    first, second = mailbox.mbox(tmp_path / "inbox")
    assert spam["X-Mailguard"].startswith("spam;") and spam.get_from().startswith("sender@example.org")
    assert first["X-Mailguard"].startswith("untrained;") and "X-Mailguard" not in second
    assert [one.get_payload().strip() for one in (spam, first, second)] == [GTUBE, "first", "second"]
