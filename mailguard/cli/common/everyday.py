"""Everyday good mail, which a site's own lessons often lack, and what to say of a model that marks it."""

import html
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from email.message import EmailMessage
from pathlib import Path

from mailguard.learning.mailboxes import Message

_ENTRY = re.compile(r"(?ms)^== (\w+) (plain|html) \| ([^|]+) \| ([^\n]+)\n(.+?)(?=^== |\Z)")
_LINK = re.compile(r"\[(.+?)\]")
_PAGE = (
    '<!DOCTYPE html><html><head><meta charset="utf-8"></head><body style="background:#f4f4f4">'
    '<table width="600" align="center"><tr><td><img src="{site}/logo.png" alt=""></td></tr>'
    '<tr><td style="font-family:sans-serif;padding:24px">{text}</td></tr></table></body></html>'
)


@dataclass(frozen=True)
class EverydayTrial:
    tried: int
    marked: list[str]
    """The kind of each message that was marked as spam."""

    @property
    def sentence(self) -> str:
        start = f"Of {self.tried} model-written everyday messages, such as codes, receipts and invoices,"
        if not self.marked:
            return f"{start} the model would mark none."
        kinds = ", ".join(f"{kind}: {count}" for kind, count in Counter(self.marked).most_common())
        return (
            f"{start} the model would mark {len(self.marked)} as spam ({kinds}). Teach real mail "
            "of those kinds with `mailguard train --ham PATH` before you rely on it."
        )


def everyday_mail() -> Iterator[Message]:
    """Each has its kind for a source."""
    entries = _ENTRY.findall(Path(__file__).with_name("everyday.txt").read_text(encoding="utf-8"))
    for number, (kind, form, sender, subject, text) in enumerate(entries):
        mail = EmailMessage()
        mail["From"], mail["To"], mail["Subject"] = sender, "reader@example.org", subject
        domain = mail["From"].addresses[0].domain
        site = f"https://www.{domain}"
        mail["Message-ID"] = f"<{number}@{domain}>"
        if kind == "newsletter":
            mail["List-Unsubscribe"] = f"<{site}/unsubscribe>"
            text += "You signed up for these emails on our website. [Unsubscribe]"
        mail.set_content(_LINK.sub(rf"\1 <{site}/{number}>", text))
        if form == "html":
            linked = _LINK.sub(rf'<a href="{site}/{number}">\1</a>', html.escape(text))
            paragraphs = "".join(f"<p>{line}</p>\n" for line in linked.splitlines() if line)
            mail.add_alternative(_PAGE.format(site=site, text=paragraphs), subtype="html")
            mail.set_boundary("part")
        yield Message(kind, mail.as_bytes())
