"""Turns the model-written texts in `mail/` into whole messages.

Names, headers and markup are drawn by chance from what both classes share, so none of them tells the class.
"""

import html
import random
import re
from collections.abc import Iterator
from email.headerregistry import Address
from email.message import EmailMessage
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).with_name("mail")
FROM_PEOPLE = ("enquiry", "personal", "advance-fee", "extortion", "order", "boss", "sales")
"""The kinds that come from a mail program. The rest come from a firm's systems."""

_ENTRY = re.compile(r"(?ms)^=== (ham|spam) (\S+)\nFrom:([^\n]*)\nSubject:([^\n]*)\n(.*?)(?=^=== |\Z)")
_SYLLABLES = "ba ren ko lis mu tav el zo pri nad ve sul or ki dam fe lun qua ris tho gal ye wen ax"
_FREE_MAIL = ("gmail.com", "gmail.com", "outlook.com", "yahoo.com", "hotmail.com", "gmx.de", "qq.com")
_ENDINGS = ("com", "com", "com", "net", "org", "io", "co.uk", "de", "fr", "jp", "com.br", "shop")
_ROLES = ("noreply", "no-reply", "info", "support", "hello", "mail", "service", "team", "account", "admin")
_MAILERS = ("Microsoft Outlook 16.0", "Apple Mail (2.3774)", "PHPMailer 6.8.0", "Roundcube Webmail/1.6")
_OLD_MAILER = "Microsoft Outlook Express 6.00"
_PRICES = ("${}", "{} €", "£{}", "EUR {}", "USD {}", "{}")
_FONTS = ("Arial, sans-serif", "Helvetica Neue, Helvetica", "Calibri", "Georgia, serif", "Roboto, Verdana")
_PAGES = (
    '<div dir="ltr">{}</div>',
    '<html><body style="font-family:{font}">{}</body></html>',
    '<!DOCTYPE html><html><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, '
    'initial-scale=1"></head><body style="margin:0;padding:0"><table width="100%" cellpadding="0" '
    'cellspacing="0" border="0" role="presentation">'
    '<tr><td align="center"><img src="{logo}" alt="" width="120"></td></tr>'
    '<tr><td style="font-family:{font};font-size:15px;color:#333333">{}</td></tr></table></body></html>',
    '<html><head><meta http-equiv="Content-Type" content="text/html; charset=UTF-8">'
    "<style>p {{line-height:1.5}}</style></head><body><center>"
    '<div class="content" style="max-width:600px;font-family:{font}">{}</div>'
    '<img src="{logo}" width="1" height="1" border="0"></center></body></html>',
)


class Written(NamedTuple):
    is_spam: bool
    kind: str
    language: str
    raw: bytes

    @property
    def category(self) -> str:
        if self.is_spam or self.kind in FROM_PEOPLE:
            return ""
        return "newsletter" if self.kind == "newsletter" else "notice"


def written_mail(folder: Path = FOLDER) -> Iterator[Written]:
    for path in sorted(folder.glob("*.txt")):
        for label, kind, name, subject, body in _ENTRY.findall(path.read_text()):
            raw = _Wrapping(kind, subject + body).message(name.strip(), subject.strip(), body.strip())
            yield Written(label == "spam", kind, path.stem.partition("-")[0], raw)


class _Wrapping:
    """The odds are guesses at how often honest senders do each thing. Spam is given the same."""

    def __init__(self, kind: str, seed: str) -> None:
        self._chance = chance = random.Random(seed)
        self._kind, self._is_personal = kind, kind in FROM_PEOPLE
        firm, person, first, ours = self._name(), self._person(), self._name(), self._domain()
        self._site = f"{firm.lower()}.{chance.choice(_ENDINGS) if self._happens(0.99) else 'xyz'}"
        self._reader = f"{first.lower()}@{ours}"
        self._author = (
            f"{person.split()[0].lower() if self._is_personal else chance.choice(_ROLES)}@{self._site}"
        )
        if self._happens(0.4 if self._is_personal else 0.02):
            self._author = self._free_address()
        self._link_host = chance.choice(("", "www.", "app.")) + self._site
        if self._happens(0.4):
            self._link_host = f"click.{self._domain()}" if self._happens(0.985) else f"{firm.lower()}.web.app"
        price = f"{chance.randint(4, 1900)}{chance.choice('.,')}{chance.randint(0, 99):02}"
        self._values = {
            "firm": firm,
            "firm2": self._name(),
            "person": person,
            "person2": self._person(),
            "first": first,
            "me": self._reader,
            "mydomain": ours,
            "email": self._free_address() if self._happens(0.15) else f"{chance.choice(_ROLES)}@{self._site}",
            "link": self._link(),
            "phone": f"+{chance.randint(1, 90)} {chance.randint(200, 999)} {chance.randint(10**5, 10**7)}",
            "code": str(chance.randint(10**5, 10**6)),
            "number": str(chance.randint(10**4, 10**9)),
            "amount": chance.choice(_PRICES).format(price),
            "big": chance.choice(_PRICES).format(f"{chance.randint(1, 90)},{chance.randint(1, 9)}00,000.00"),
            "date": chance.choice("./-").join(map(str, (chance.randint(1, 28), chance.randint(1, 12), 2026))),
            "time": f"{chance.randint(0, 23)}:{chance.randint(0, 59):02}",
            "city": self._name(),
            "street": f"{self._name()} {chance.randint(1, 300)}",
            "wallet": f"bc1q{chance.getrandbits(150):x}",
        }

    def message(self, name: str, subject: str, body: str) -> bytes:
        name, subject, body = map(self._filled, (name, subject, body))
        message = EmailMessage()
        self._add_trace(message)
        title = "Mr. " if self._is_personal and self._happens(0.005) else ""
        message["From"] = Address(title + name, addr_spec=self._author)
        hidden = self._happens(0.02)
        message["To"] = (
            self._chance.choice(("undisclosed-recipients:;", self._author)) if hidden else self._reader
        )
        message["Subject"] = subject.upper() if self._happens(0.005) else subject
        if self._happens(0.97):
            unique = f"{self._chance.getrandbits(100):x}"
            if self._happens(0.001):
                unique = f"20260314120000.{self._chance.getrandbits(64):016X}"
            message["Message-ID"] = f"<{unique}@{self._author.partition('@')[2]}>"
        self._add_habits(message, subject)
        self._add_body(message, body)
        return message.as_bytes()

    def _add_trace(self, message: EmailMessage) -> None:
        chance, host = (
            self._chance,
            f"{self._chance.choice(('mail', 'smtp', 'mta1', 'out'))}.{self._domain()}",
        )
        address = ".".join(str(chance.randint(11, 220)) for _ in range(4))
        message["Received"] = f"from {host} ({host} [{address}]) by mx.{self._values['mydomain']} with ESMTPS"
        if self._happens(0.7):
            message["DKIM-Signature"] = (
                f"v=1; a=rsa-sha256; c=relaxed/relaxed; d={self._site}; s=s1; h=from:to"
            )

    def _add_habits(self, message: EmailMessage, subject: str) -> None:
        # A marketplace puts a stranger in Reply-To, and a mailing service its client. People seldom do.
        is_relayed = self._author.endswith(self._site) and self._kind != "personal"
        if self._happens((0.05 if self._kind == "enquiry" else 0.015) if is_relayed else 0.004):
            message["Reply-To"] = self._free_address()
        elif self._happens(0.1):
            message["Reply-To"] = f"{self._chance.choice(_ROLES)}@{self._domain()}"
        if subject.lower().startswith("re:") and self._happens(0.85):
            message["In-Reply-To"] = message["References"] = (
                f"<{self._chance.getrandbits(80):x}@{self._domain()}>"
            )
        if self._happens(0.3):
            message["X-Mailer"] = self._chance.choice(_MAILERS) if self._happens(0.997) else _OLD_MAILER
        if self._happens(0.015):
            message["X-Priority"] = "1 (Highest)"
        if not self._is_personal and self._happens(0.85 if self._kind in ("newsletter", "junk") else 0.2):
            message["List-Unsubscribe"] = f"<https://{self._link_host}/u/{self._chance.getrandbits(40):x}>"

    def _add_body(self, message: EmailMessage, body: str) -> None:
        encoding = self._chance.choice(("quoted-printable", "base64", "8bit"))
        plain = re.sub(r"\[([^\]\n]+)\]", lambda link: f"{link[1]}: {self._link()}", body)
        if self._happens(0.4 if self._is_personal else 0.2):
            message.set_content(plain, cte=encoding)
            return
        text = re.sub(
            r"\[([^\]\n]+)\]", lambda link: f'<a href="{self._link()}">{link[1]}</a>', html.escape(body)
        )
        text = "\n".join("<p>{}</p>".format(part.replace("\n", "<br>\n")) for part in text.split("\n\n"))
        page = self._chance.choice(_PAGES[:2] if self._is_personal else _PAGES[1:])
        page = page.format(text, font=self._chance.choice(_FONTS), logo=f"https://{self._link_host}/logo.png")
        if self._happens(0.3):
            message.set_content(page, subtype="html", cte=encoding)
        else:
            message.set_content(plain, cte=encoding)
            message.add_alternative(page, subtype="html", cte=encoding)
            message.set_boundary(f"{self._chance.getrandbits(90):x}")

    def _filled(self, text: str) -> str:
        return re.sub(r"\{(\w+)\}", lambda name: self._values.get(name[1]) or self._name(), text)

    def _happens(self, share: float) -> bool:
        return self._chance.random() < share

    def _name(self) -> str:
        return "".join(self._chance.choices(_SYLLABLES.split(), k=self._chance.randint(3, 4))).title()

    def _person(self) -> str:
        return f"{self._name()} {self._name()}"

    def _domain(self) -> str:
        return f"{self._name().lower()}.{self._chance.choice(_ENDINGS)}"

    def _free_address(self) -> str:
        return f"{self._name().lower()}@{self._chance.choice(_FREE_MAIL)}"

    def _link(self) -> str:
        query = f"?email={self._reader}" if self._happens(0.005) else ""
        return f"https://{self._link_host}/{self._chance.getrandbits(64):x}{query}"
