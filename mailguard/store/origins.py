"""Where the lessons came from, and what an untrained site should do, in plain words."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from mailguard.config import Config
from mailguard.config.tenants import TENANT_PREFIX
from mailguard.store.lessons import SENT, SITE, USER_PREFIX
from mailguard.store.store import Store

Whose = Literal["site", "tenant", "users"]
TENANTS_LAYERS = USER_PREFIX + TENANT_PREFIX
"""How the name of each tenant's own layer starts."""
_TEACHERS = {
    "command": "The train command",
    "console": "The console",
    "api": "The API",
    "release": "Releases from the quarantine",
    "spamd": "Moves that Dovecot reported, or spamc",
    "mailbox": "Mailboxes in sources",
    "folder": "Sorted folders in sources",
    "report": "Forwards to a report address",
    "adopt": "Mailboxes read by adopt",
    "trap": "Mail to spam traps",
    "checks": "Mail that failed hard checks",
    "correspondent": "Mail from people our users wrote to",
}


@dataclass(frozen=True)
class LessonOrigin:
    teacher: str
    description: str
    personal: bool
    """They are users' or tenants' own lessons rather than the site's."""
    whose: Whose
    presumed: bool
    spam: int
    ham: int


def origins(store: Store) -> list[LessonOrigin]:
    """The site's first, and judged before presumed."""
    sql = (
        "SELECT CASE WHEN layer = ? THEN 'site' WHEN layer LIKE ? THEN 'tenant' ELSE 'users' END, "
        "presumed, teacher, label, count(*) FROM lessons WHERE layer != ? GROUP BY 1, 2, 3, 4"
    )
    counts: dict[tuple[Whose, bool, str], Counter[str]] = {}
    for whose, presumed, teacher, label, count in store.database.query(
        sql, [SITE, f"{TENANTS_LAYERS}%", SENT]
    ):
        counts.setdefault((whose, bool(presumed), teacher), Counter())[label] = count
    return [
        # An import can name any teacher.
        LessonOrigin(
            teacher,
            _TEACHERS.get(teacher, f"Other: {teacher!a}"),
            whose != "site",
            whose,
            presumed,
            lessons["spam"],
            lessons["ham"],
        )
        for (whose, presumed, teacher), lessons in sorted(counts.items())
    ]


def next_steps(config: Config, spam_needed: int, ham_needed: int, users: int) -> list[str]:
    if not (spam_needed or ham_needed):
        return []
    options = " ".join(
        f"--{label} PATH" for label, wanted in (("spam", spam_needed), ("ham", ham_needed)) if wanted
    )
    steps = [f"Teach the site mail that you have sorted: mailguard train {options}"]
    if not users:
        steps.append(
            "Learn from the configured sources: mailguard retrain"
            if config.sources
            else "Let users teach by moving mail to and from Junk: mailguard setup dovecot --mode learn"
        )
    elif not config.store.agreement:
        steps.append("Let the users' lessons reach the site: set store.agreement to true")
    elif users == 1:
        steps.append(
            "Have a second user sort some mail. One user's lessons count for them alone until others bear "
            "them out. If nobody else gets mail here, their own filter is all that you need"
        )
    elif spam_needed:
        steps.append("Have more users move spam into Junk")
    if users and ham_needed and not config.sources:
        steps.append("Add the users' mailboxes to sources. Moves into Junk teach no ham, but inboxes do")
    return steps + _self_start_steps(config, spam_needed, ham_needed)


def _self_start_steps(config: Config, spam_needed: int, ham_needed: int) -> list[str]:
    learning, steps = config.learning, []
    if learning.self_start and spam_needed and not learning.traps:
        steps.append("Let it teach itself spam: name addresses that nobody uses in learning.traps")
    if learning.self_start and ham_needed:
        steps.append(
            "Let it teach itself ham: pass outgoing mail through mailguard, so that it knows whom "
            "your users write to"
        )
    if not (learning.report_spam or learning.report_ham):
        steps.append("Let users teach by forwarding mail: set learning.report_spam and learning.report_ham")
    return steps


def taking_over_steps(config: Config, spam: int, presumed: int) -> list[str]:
    """`presumed` is how many of the site's spam lessons the daemon chose."""
    if not presumed or (needed := config.filter.min_lessons - (spam - presumed)) <= 0:
        return []
    return [
        f"Teach {needed} more spam yourself, or have users do so. Until then the spam lessons are presumed, "
        "so they have no mail marked"
    ]
