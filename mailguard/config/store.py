"""Where lessons are kept, and how many."""

import re
from pathlib import Path
from typing import Annotated
from urllib.parse import unquote

from msgspec import Meta

from mailguard.config.section import Section

# Stricter than libpq, which would take the tail of a password with a bare / or @ for a host or a database.
_HOST = r"(\[[0-9A-Fa-f:.]+\]|[\w.%-]*)(?::([0-9]{1,5}))?"
_URL = (
    r"postgres(?:ql)?://(?:(?P<user>[^:@/?=\s]*)(?::(?P<password>[^@/?]*))?@)?"
    rf"(?P<hosts>{_HOST}(?:,{_HOST})*)(?:/(?P<dbname>[^:@/?=&\s]*))?(?:\?(?P<query>[^@]*))?"
)
_SECRET_KEY = "password|sslpassword"
_OTHER_KEY = (
    "host|hostaddr|port|dbname|user|passfile|service|application_name|connect_timeout|tcp_user_timeout|"
    "keepalives(_idle|_interval|_count)?|target_session_attrs|channel_binding|require_auth|requirepeer|"
    "gssencmode|krbsrvname|ssl(mode|cert|key|rootcert|crl|crldir|sni|negotiation|_m(in|ax)_protocol_version)"
)
_ESCAPES = "in a password, write @ / ? & % as %40 %2F %3F %26 %25, or use password_file"


class StoreUrl:
    """Parsed here, so that no library's error can repeat its password. str() and repr() leave that out."""

    FORM = "a URL such as `postgresql://user@host:5432/database`"

    def __init__(self, text: str) -> None:
        if not (url := re.fullmatch(_URL, text.strip())):
            raise ValueError(f"expected {self.FORM}; {_ESCAPES}")
        hosts = [re.findall(_HOST, host)[0] for host in url["hosts"].split(",")]
        parts = {key: url[key] or "" for key in ("user", "password", "dbname")}
        parts["host"] = ",".join(host.strip("[]") for host, _ in hosts)
        parts["port"] = ",".join(port for _, port in hosts)
        shown = []
        for pair in filter(None, (url["query"] or "").split("&")):
            key, equals, value = pair.partition("=")
            if equals and re.fullmatch(_OTHER_KEY, key) and not re.search(r"[=\s]", value):
                shown.append(pair)
            elif not (equals and re.fullmatch(_SECRET_KEY, key)):
                raise ValueError(f"expected libpq settings after the ?, as in sslmode=require; {_ESCAPES}")
            parts[key] = value
        if any(re.search("%(?![0-9A-Fa-f]{2})|%00", value) for value in parts.values()):
            raise ValueError(f"holds a % that is no escape; {_ESCAPES}")
        self.settings = {key: unquote(value) for key, value in parts.items() if value}
        """By libpq's names."""
        user = f"{url['user']}@" if url["user"] else ""
        query = f"?{'&'.join(shown)}" if shown else ""
        self._shown = f"postgresql://{user}{url['hosts']}/{url['dbname'] or ''}{query}"

    def __repr__(self) -> str:
        return self._shown

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StoreUrl) and self.settings == other.settings

    def __hash__(self) -> int:
        return hash(frozenset(self.settings.items()))


class StoreSettings(Section, frozen=True):
    url: Annotated[
        StoreUrl | None,
        Meta(description="A PostgreSQL database that several hosts share. Unset, SQLite in `state_dir`."),
    ] = None
    password_file: Annotated[Path | None, Meta(description="A file that holds the password for `url`.")] = (
        None
    )
    password_credential: Annotated[
        str,
        Meta(
            pattern=r"^[^/]*\Z",
            description="The name of a systemd credential that holds it. Outside a unit, the file is read.",
        ),
    ] = ""
    agreement: Annotated[
        bool, Meta(description="Users' lessons reach the site's model as far as others bear them out.")
    ] = True
    max_lessons: Annotated[
        int, Meta(ge=100, description="`retrain` expires the oldest lessons beyond this many, in all layers.")
    ] = 100_000
    max_words: Annotated[
        int, Meta(ge=1000, description="`retrain` expires rare old words beyond this many, in all layers.")
    ] = 10_000_000

    def __post_init__(self) -> None:
        if self.url and "password" in self.url.settings and (self.password_file or self.password_credential):
            raise ValueError("url holds a password too; take it out of the url")
