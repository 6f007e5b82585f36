"""What an aggregate report says. These types are stored, so a new field goes last and has a default."""

from msgspec import Struct


class Proof(Struct, frozen=True, array_like=True):
    """The result of SPF or of one DKIM signature, whether or not its domain is the author's."""

    domain: str
    result: str
    selector: str = ""


class Row(Struct, frozen=True, array_like=True):
    """What some messages have in common."""

    ip: str
    header_from: str
    dkim_aligned: bool
    spf_aligned: bool
    disposition: str = "none"
    override: str = ""
    """Why the receiver did not follow the policy, such as `mailing_list`."""
    signatures: tuple[Proof, ...] = ()
    spf: Proof | None = None

    @property
    def passes(self) -> bool:
        return self.dkim_aligned or self.spf_aligned


class Published(Struct, frozen=True, array_like=True):
    """A DMARC record as the receiver saw it, under the names that reports use."""

    domain: str
    p: str
    sp: str = ""
    np: str = ""
    adkim: str = ""
    aspf: str = ""
    testing: str = ""


class Aggregate(Struct):
    report_id: str
    begin: int
    end: int
    published: Published
    counts: dict[Row, int]
