"""What a rule's conditions are written in. Each becomes an expression for RE2, which takes linear time."""

import re
import unicodedata

from mailguard.core.addresses import canonical_address, canonical_domain, parse_network

_UNITS = {"": 1, "k": 1024, "m": 1024**2, "g": 1024**3}
_NULL_SENDER = "<>"
_MOST_CHARACTERS = 10_000


class _Written:
    FORM = ""

    def __init__(self, text: str) -> None:
        self.text = unicodedata.normalize("NFC", str(text))
        if not self.text.strip():
            raise ValueError(f"expected {self.FORM}, not nothing")
        if len(self.text) > _MOST_CHARACTERS:
            raise ValueError(f"longer than {_MOST_CHARACTERS:,} characters; write a list of several")

    def __str__(self) -> str:
        return self.text


class Pattern(_Written):
    FORM = "a regular expression"
    HOLDS_COMMAS = True

    def __init__(self, text: str) -> None:
        import re2

        super().__init__(text)
        self.expression = self.text
        if "\b" in self.text:
            raise ValueError(r"in double quotes, YAML reads \b as a backspace; use single quotes")
        if self.text.endswith("\n"):
            raise ValueError("ends with a line break, which no text has; write >- or |- in place of > or |")
        options = re2.Options()
        options.log_errors = False
        try:
            re2.compile(self.expression, options)
        except re2.error as error:
            hint = "; write .* for any text" if self.text.removeprefix("(?i)").startswith("*") else ""
            if re.search(r"\(\?<?[=!]|\\[1-9]", self.text):
                hint = "; look-around and back-references are not supported, but `all` and `not` are"
            raise ValueError(f"not {self.FORM}: {error.args[0].decode(errors='replace')}{hint}") from None


class Wildcard(_Written):
    FORM = "a name, in which * stands for any text and ? for one character"

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.expression = _whole(_wild(self.text.strip()))


class FileName(Wildcard):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        if self.text.startswith("."):
            self.expression = _whole(_wild("*" + self.text.strip()))


class DomainPattern(_Written):
    FORM = "a domain, which takes in those below it, or one with * in it"

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.expression = _whole(_domain(self.text.strip(), self.FORM))


class AddressPattern(_Written):
    FORM = "an address or a domain, either of which may have * in it"

    def __init__(self, text: str) -> None:
        super().__init__(text)
        text = self.text.strip()
        local, _, domain = text.strip("<>").rpartition("@")
        if text == _NULL_SENDER:
            self.expression = _whole("")
        elif local in ("", "*"):
            self.expression = _whole(".*@" + _domain(domain, self.FORM))
        elif re.search(r'[\s<>,"]', local):
            raise ValueError(f"expected {self.FORM}, and no name")
        else:
            # With or without a +detail.
            local = _wild(canonical_address(local)) + r"(?:\+[^@]*)?"
            self.expression = _whole(f"{local}@{_domain(domain, self.FORM, below=False)}")


class ClientNetwork(_Written):
    FORM = "an IP address, or a network such as 192.0.2.0/24"

    def __init__(self, text: str) -> None:
        super().__init__(text)
        try:
            self.network = parse_network(self.text.strip())
        except ValueError:
            raise ValueError(f"expected {self.FORM}") from None


class Size(_Written):
    FORM = "a number of bytes, or a size such as 500kB or 10MB"

    def __init__(self, text: str) -> None:
        super().__init__(text)
        if not (found := re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([kmg]?)(?:i?b)?", self.text.strip().lower())):
            raise ValueError(f"expected {self.FORM}")
        self.bytes = int(float(found[1]) * _UNITS[found[2]])


def _whole(expression: str) -> str:
    return rf"(?is)\A{expression}\z"


def _wild(text: str) -> str:
    return re.escape(text).replace(r"\*", ".*").replace(r"\?", ".")


def _domain(text: str, form: str, below: bool = True) -> str:
    """`*.example.org` and `.example.org` take in the domain itself, as people expect of them."""
    name = text.removeprefix("*.").removeprefix(".")
    if not re.fullmatch(r"(?:[^\s.@/:,;<>\"\\|^$()\[\]]+\.?)++", name):
        raise ValueError(f"expected {form}")
    if below and name == text and "." not in name and "*" not in name:
        raise ValueError(f"{name} alone would be a whole top-level domain. If you mean that, write .{name}")
    return (r"(?:[^@]*\.)?" if below or name != text else "") + _wild(canonical_domain(name))
