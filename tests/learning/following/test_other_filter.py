"""Where mailguard only observed, or never saw a message, it was the other filter's verdict that filed it."""

import pytest

from tests.cli.test_adopt import FLAG, PASS, put
from tests.learning.following.site import Site
from tests.support.mail import sample

OBSERVED = b"X-Mailguard: %b; score=0.5; id=1; mode=observe\r\n"


@pytest.mark.parametrize(
    ("headers", "folder", "flags", "lesson"),
    [
        (FLAG, ".Junk", "S", "presumed spam"),
        (FLAG, "", "S", None),
        (OBSERVED % b"ham" + FLAG, ".Junk", "S", "presumed spam"),
        (OBSERVED % b"spam" + PASS, ".Junk", "", "spam"),
        (OBSERVED % b"spam" + PASS, "", "", None),
        (OBSERVED % b"ham" + PASS, "", "", "presumed ham"),
    ],
)
def test_what_it_teaches(tmp_path, headers, folder, flags, lesson):
    put(tmp_path / "mail", ".Junk", b"X-Mailguard: spam; id=2\r\n" + sample("spam", 1), 0)
    put(tmp_path / "mail", folder, raw := headers + sample("ham", 1), 1, flags)
    assert Site(tmp_path, {"maildir": str(tmp_path / "mail"), "teaches": "site"}).follow(raw) == lesson
