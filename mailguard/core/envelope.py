"""All that the mail server said of a message. Each front end fills in what it knows, and decides nothing."""

import os
import time
from typing import Literal, NamedTuple

from msgspec import Struct, field

Arrival = Literal["direct", "unchecked", "checked", "stored"]
"""How far a message had come, which says whose word its topmost headers are.

- direct: straight from its sender.
- unchecked: through a mail server of ours, but ahead of that server's own filters.
- checked: through that server's filters too.
- stored: out of a mailbox, by whichever of these ways it got there.
"""

Cutoffs = Literal["usual", "hold-spam", "off"]
"""How a score stops mail: as the settings say, with all spam held, or not at all.

They are `off` where a user's mail is scored only to find a stolen account.
"""

UNNAMED_LOGIN = "(unnamed)"
"""The mail server said that the sender logged in, but not as whom."""


class Signing(NamedTuple):
    """What a message is to get as it is passed on, now or when it is released."""

    domain: str
    arc_results: str = ""
    """Empty for DKIM signatures. For an ARC seal, the Authentication-Results that it vouches for."""


def new_id() -> str:
    """Sorts by time, and is unique across hosts without their talking to each other."""
    return f"{int(time.time()):08x}{os.urandom(6).hex()}"


class Envelope(Struct, omit_defaults=True):
    via: str = ""
    """The front end's name, for the log and the history. Empty if somebody only asks for a verdict."""
    client: str = ""
    """The IP address of the host that the message came from."""
    helo: str = ""
    login: str = ""
    """Who the mail server authenticated, if anyone."""
    sender: str | None = None
    """Empty for the null sender, and None if we were not told."""
    recipients: tuple[str, ...] = ()
    queue_id: str = ""
    id: str = field(default_factory=new_id)
    arrival: Arrival = "checked"
    leaves: bool = False
    """It is on its way out, where our headers would count against it."""
    local_recipients: tuple[str, ...] = ()
    """Of held mail: those whose mailboxes the mail server says that it keeps."""
    other_action: str = ""
    """What another filter advised the mail server, where its headers are not in the message yet."""

    # Where the front end stands.
    in_transaction: bool = False
    """The mail server hands over its own transaction: it names any client, and passes our replies on."""
    sees_connection: bool = False
    """The mail server tells of the sender's own connection, with any login, as it happens."""
    tells_origin: bool = False
    """The mail server would say so if the message had begun on its own host."""
    is_queued: bool = False
    """The mail server has shown that this comes from its queue, and would bounce a refusal."""

    # What the front end can do, and what its settings ask.
    can_reject: bool = True
    """Not after the queue, where a refusal becomes a bounce to a sender that is likely forged."""
    can_hold: bool = True
    can_defer_spam: bool = True
    """Not if the caller gets no message back, and takes an error for "not spam"."""
    can_replace: bool = False
    """Whether the caller delivers what we hand back, which can be a notice in place of a virus."""
    can_learn: bool = False
    """Whether a user's report can be taught from here."""
    can_sign: bool = False
    """Whether the message may yet leave the site, with exactly the edits that we make."""
    answers_each: bool = False
    """Whether each recipient can have a copy and an answer of their own."""
    can_drop_recipients: bool = False
    """Whether it can be held for some, though the rest share one answer."""
    marks_logins: bool = False
    """Whether our users' mail to each other is marked like any other."""
    cutoffs: Cutoffs = "usual"
