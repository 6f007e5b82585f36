"""A file for each check. A new one takes a line here, or in `network` if it must wait for an answer."""

from mailguard.checks.check import Check
from mailguard.checks.gtube import Gtube
from mailguard.checks.lists import AllowAndDeny
from mailguard.checks.other_filter import OtherFilter
from mailguard.checks.padded_from import PaddedFrom
from mailguard.checks.protected_domain import ProtectedDomain
from mailguard.checks.protected_name import ProtectedName
from mailguard.checks.release import ReleaseCheck
from mailguard.checks.reply import ReplyCheck
from mailguard.checks.report import Report
from mailguard.checks.reputation import Reputation
from mailguard.checks.route import Route
from mailguard.checks.self_taught import SelfTaught
from mailguard.checks.stranger import Stranger
from mailguard.checks.upstream import Upstream

LOCAL_CHECKS: list[type[Check]] = [
    Upstream,
    ReleaseCheck,
    Gtube,
    AllowAndDeny,
    PaddedFrom,
    ProtectedDomain,
    ProtectedName,
    ReplyCheck,
    OtherFilter,
    Route,
    Reputation,
    Stranger,
    Report,
    SelfTaught,
]
"""They run in this order, after the network checks, and each may read the results before it."""
