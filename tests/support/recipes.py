"""What `mailguard setup` prints, for tests to paste."""

import re
from pathlib import Path

from tests.support.command import mailguard


def printed(*arguments, **options):
    """The lines for each place that the recipe names."""
    text = mailguard("setup", *arguments, **options).stdout.decode()
    _, *parts = re.split(r"^# ---- (.*)\n", text, flags=re.M)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def paste_into(postfix, *arguments):
    lines = printed("postfix", *arguments)
    postfix.main += lines.pop("/etc/postfix/main.cf", "")
    postfix.script += lines.pop("Run as root", "")
    postfix.port_options += "".join(lines.pop(place) for place in list(lines) if "port 25" in place)
    postfix.submission_options += "".join(lines.pop(place) for place in list(lines) if "submission" in place)
    postfix.master += lines.pop("/etc/postfix/master.cf", "")
    assert not lines
    return postfix


def paste_into_dovecot(dovecot, *arguments):
    """Ask beside that Dovecot, and write the files in its folder. Returns what to run once it is up."""
    text = mailguard("setup", "dovecot", *arguments, env=dovecot.env).stdout.decode()
    text, commands = re.split(
        r"# (?:---- )?Then run:\s#? ?", text.replace("/etc/dovecot", str(dovecot.folder))
    )
    files = re.findall(r"(?m)^# ---- (.*)\n((?:(?!# ---- ).*\n)*)", text)
    for name, content in files:
        (path := Path(name)).parent.mkdir(exist_ok=True)
        path.write_text(content)
    dovecot.config += f"!include {files[0][0]}\n"
    return commands
