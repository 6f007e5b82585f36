"""XCLIENT: has Postfix take a message as coming from its original client, and not from us.

XFORWARD changes only Postfix's log. Its milters would still see loopback, for which OpenDKIM signs.
"""

from collections.abc import Mapping

from mailguard.delivery.connection import Connection

INVITATION = "mailguard-xclient"
"""In the greeting of a next hop that is set up for this. Another might refuse to relay for that client."""
_UNAVAILABLE = "[UNAVAILABLE]"
# OpenDKIM takes a client without an address for a local one.
_NOWHERE = "0.0.0.0"


async def speak_for_client(link: Connection, greeting: str, origin: Mapping[str, str]) -> None:
    """Call before MAIL. `origin` is XFORWARD attributes. After a refusal the link has a fault."""
    if INVITATION not in greeting:
        return
    # The last transaction may have been abandoned, and XCLIENT is refused within one.
    await link.ask("RSET")
    known = {name: value for name, value in origin.items() if value.upper() != _UNAVAILABLE}
    name, address = known.get("NAME", _UNAVAILABLE), known.get("ADDR", _NOWHERE)
    port = known.get("PORT", _UNAVAILABLE)
    reply = await link.ask(f"XCLIENT NAME={name} REVERSE_NAME={name} ADDR={address} PORT={port}")
    if reply.code == 220:
        reply = await link.ask(f"EHLO {known.get('HELO', 'unknown')}")
    if reply.code != 250:
        link.fail(f"answered XCLIENT with {reply}")
