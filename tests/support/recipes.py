"""What `mailguard setup` prints, for tests to paste."""

import re

from tests.support.command import mailguard


def printed(*arguments):
    """The lines for each place that the recipe names."""
    _, *parts = re.split(r"^# ---- (.*)\n", mailguard("setup", *arguments).stdout.decode(), flags=re.M)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def paste_into(postfix, *arguments):
    lines = printed("postfix", *arguments)
    postfix.main += lines.pop("/etc/postfix/main.cf", "")
    postfix.script += lines.pop("Run as root", "")
    postfix.port_options += "".join(lines.pop(place) for place in list(lines) if "port 25" in place)
    postfix.master += lines.pop("/etc/postfix/master.cf", "")
    assert not lines
    return postfix
