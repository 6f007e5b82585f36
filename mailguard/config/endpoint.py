"""Socket addresses as administrators write them."""

import functools
import ipaddress
import re

_HOST_AND_PORT = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([A-Za-z0-9_.-]+)):([0-9]{1,5})")


class Endpoint:
    """`host:port`, `[v6]:port` or `unix:PATH`. Raises ValueError on anything else."""

    FORM = "host:port, [v6]:port or unix:PATH"

    def __init__(self, text: str) -> None:
        self.host, self.port, self.path = "", 0, ""
        if text.startswith("unix:") and text != "unix:":
            self.path = text.removeprefix("unix:")
        elif (match := _HOST_AND_PORT.fullmatch(text)) and 0 < int(match[3]) < 65536:
            self.host, self.port = match[1] or match[2], int(match[3])
        else:
            raise ValueError(f"expected {self.FORM}")

    @functools.cached_property
    def is_local(self) -> bool:
        """Whether only this machine can reach it."""
        if self.path or self.host == "localhost":
            return True
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return False

    def __str__(self) -> str:
        if self.path:
            return f"unix:{self.path}"
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Endpoint) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))


class RelayEndpoint(Endpoint):
    """A next hop: an endpoint that speaks SMTP, or LMTP when written with `lmtp:` in front."""

    FORM = f"{Endpoint.FORM}, with lmtp: in front for LMTP"

    def __init__(self, text: str) -> None:
        # "lmtp:24" is a host that happens to be called lmtp.
        self.lmtp = text.startswith("lmtp:") and text.count(":") > 1
        super().__init__(text.removeprefix("lmtp:") if self.lmtp else text)

    def __str__(self) -> str:
        return ("lmtp:" if self.lmtp else "") + super().__str__()
