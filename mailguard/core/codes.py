"""Every code that a check or a decision can give, with its sentence. No other file words them.

In a sentence, `{0}` is the first argument, and `{0:address}` shows an address or domain in its own script.
The history stores codes and arguments, so a released code keeps its meaning and its arguments' order.
"""

from typing import Literal, NamedTuple

Outcomes = dict[str, dict[str, str]]
"""By check and outcome. Rules are validated against these, and the metrics start with them at zero."""

_AUTHENTICATION = {
    "pass": "It passes.",
    "fail": "It fails.",
    "softfail": "It probably fails.",
    "neutral": "The check says nothing for or against it.",
    "none": "There is nothing to check.",
    "policy": "It is not accepted.",
    "permerror": "A record is broken.",
    "temperror": "It could not be checked for now.",
}
"""These results come with one of the `REASONS`, which says more."""
_LISTING = {
    "listed": "{0} lists {1}.",
    "clear": "{0} does not list {1}.",
    "error": "{0} could not be used: {1}.",
    "skipped": "There was nothing to ask {0} about.",
}
_PRESUMED = "The spam lessons so far are presumed, so"

NETWORK: dict[str, Outcomes] = {
    "virus": {
        "virus": {
            "clean": "ClamAV found nothing.",
            "suspicious": "ClamAV suspects {0}. That is a guess, and no virus.",
            "infected": "ClamAV found {0}.",
            "error": "It could not be scanned: {0}.",
        }
    },
    "spf": {"spf": _AUTHENTICATION},
    "dkim": {"dkim": _AUTHENTICATION},
    "arc": {
        "arc": _AUTHENTICATION,
        "forwarder": {"pass": "It came through {0:address}, whose seal you trust."},
    },
    "dmarc": {
        "dmarc": _AUTHENTICATION,
        "aligned": {"pass": "It is from {0:address}, as it says."},
        "list": {
            "possible": "It may be from a mailing list, which would drop a member whose mail is refused."
        },
    },
    "client_lists": {"client-list": _LISTING},
    "domain_lists": {"domain-list": _LISTING},
    "greylist": {
        "greylist": {
            "new": "This sender has not tried to reach these recipients lately.",
            "early": "This sender tried again before the greylist's delay was over.",
            "retried": "This sender has come back after the greylist's delay.",
            "error": "The greylist is out of reach, so nothing is deferred.",
        }
    },
    "outbound": {
        "outbound": {
            "counted": "{0} is within the limits on outgoing mail.",
            "limited": "It would take {0} past {1} recipients in an hour.",
            "suspended": "{0} is suspended for sending spam.",
            "unnamed": "No limit applies until Postfix names the login: set smtpd_sasl_authenticated_header.",
            "error": "The counts are out of reach, so no limit applies.",
        }
    },
    "subscription_bomb": {
        "subscription-bomb": {
            "found": "It is one of many sign-ups from new domains that flood {0:address}.",
            "error": "The counts are out of reach, so no flood of sign-ups is noticed.",
        }
    },
}
"""By their files in `filter/checks/network/`. They run side by side, each from its stage on."""

CONTENT: Outcomes = {
    "gtube": {"found": "It holds the GTUBE test string."},
    "signal": {
        "no-recipient": "It names nobody in To or Cc.",
        "to-self": "It is addressed to its own sender.",
        "free-mail": "It is from a free-mail account.",
        "reply-to-free-mail": "Replies go to a free-mail account that is not its sender's.",
        "reply-to-elsewhere": "Replies go to another domain than its sender's.",
        "title-in-name": "Its sender's name starts with a title, such as Mrs or Barrister.",
        "recipients-domain": "It shows the recipient's domain in its name or subject, but is from another.",
        "false-reply": 'Its subject starts with "Re:", but it answers nothing.',
        "capitals": "Its subject is all in capitals.",
        "old-mailer": "It claims to come from a mail program of twenty years ago.",
        "odd-message-id": "Its sender gave it no proper Message-ID of their own.",
        "mass-mailer": "Its headers are those of a program that is sold for sending spam.",
        "wallet": "Its text gives a Bitcoin address.",
        "high-priority": "It asks for high priority.",
        "cheap-domain": "Its sender's domain has an ending that is sold cheaply in bulk, such as .xyz.",
        "free-mail-in-text": "Its text gives a free-mail address that is not its sender's.",
        "address-in-link": "A link to another site ends in the recipient's address.",
        "free-hosting": "It links to free web hosting, or to a bare IP address.",
        "links-elsewhere": "None of its links leads to its sender's domain.",
    },
}
"""By their files in `message/checks/`. They read the message alone, wherever it is judged or taught."""

LOCAL: dict[str, Outcomes] = {
    "upstream": {},
    "release": {
        "release": {"released": "It was released from the quarantine.", "notice": "mailguard wrote it."}
    },
    "lists": {
        "lists": {
            "allow": "{0} allow list has {1:address}.",
            "deny": "{0} deny list has {1:address}.",
            "unproven": "{0} allow list has {1:address}, but nothing shows that it came from there.",
        }
    },
    "padded_from": {
        "from": {"padded": "Its From header is too long, or has too many authors, to be checked."}
    },
    "protected_domain": {
        "own-domain": {
            "forged": "It claims your domain {0:address}, but came from outside without authentication."
        }
    },
    "protected_name": {"name": {"forged": "It shows {0} on {1:address}, which is not theirs."}},
    "imitation": {},
    "reply": {"reply": {"found": "It answers mail that {0:address} sent or had a copy of."}},
    "bounce": {
        "bounce": {
            "real": "It is a bounce of mail that {0:address} sent.",
            "embellished": "It poses as a bounce of mail that {0:address} sent, but adds links or files.",
            "unsent": "It is a bounce of mail that {0:address} never sent. Somebody forged that address.",
        }
    },
    "other_filter": {
        "other-filter": {
            "spam": "The other filter said spam, by {0}.",
            "unsure": "The other filter said unsure, by {0}.",
            "ham": "The other filter said ham, by {0}.",
            "none": "No other filter left a verdict in the headers.",
        }
    },
    "route": {
        "route": {
            "pass": "It came through {0:address}. If that forwards for you, one correction will say so."
        }
    },
    "reputation": {
        "reputation": {
            "good": "By {0} lessons, {1:address} sends good mail.",
            "bad": "By {0} lessons, {1:address} sends spam.",
            "mixed": "By {0} lessons, {1:address} sends both good mail and spam.",
            "correspondent": "Its recipient writes to {0:address}.",
            "known": "One of your users writes to {0:address}, which counts for them alone.",
            "good-domain": "All that was taught from {0:address} was good.",
            "bad-domain": "All that was taught from {0:address} was spam.",
            "pardoned": "By {0} lessons, {1:address} is good in spite of this. The rule {2} is set aside.",
            "unknown": "It is from {0:address}, who has no record yet.",
        }
    },
    "stranger": {
        "stranger": {
            "authenticated": "Its sender is new here, and must try again if the verdict is unsure.",
            "unauthenticated": "Nothing vouches for its sender, who must try again if the message is "
            "doubtful.",
        }
    },
    "report": {
        "report": {
            "spam": "{0:address} reports {1} attached as spam.",
            "ham": "{0:address} reports {1} attached as ham.",
            "ignored": "This report teaches nothing: {0}.",
        }
    },
    "dmarc_report": {
        "dmarc-report": {
            "counted": "It is a DMARC report by {0:address}.",
            "unauthenticated": "This DMARC report does not count, as nothing vouches for its sender.",
            "foreign": "This DMARC report does not count: it is about another domain, or out of date.",
            "unreadable": "It cannot be read as a DMARC report: {0}.",
        }
    },
    "self_taught": {
        "self-taught": {
            "spared": f"{_PRESUMED} they cannot make mail spam.",
            "tag-only": f"{_PRESUMED} words can only have it tagged.",
        }
    },
}
"""By their files in `filter/checks/`. They run in this order after the others, and read earlier results."""


class Sign(NamedTuple):
    """A sign of deception, which is an outcome of the check `deception`."""

    strength: Literal["strong", "weak"]
    """A strong sign marks mail by itself. A weak one never does."""
    place: Literal["sender", "link", "file", "text"]
    """Where it is seen. Weak signs in one place may have one honest cause, so they count as one."""
    sentence: str


def _in_two_strengths(name: str, place: Literal["sender", "link"], sentence: str) -> dict[str, Sign]:
    weak = Sign("weak", place, f"{sentence} That may be honest.")
    return {name: Sign("strong", place, sentence), f"possible-{name}": weak}


_LIKE_IN_SENDER = "It is from, or has replies go to, {0}, which looks like {1:address} but is another domain."
_LIKE_IN_LINK = "A link leads to {0}, which looks like {1:address} but is another site."

MESSAGE_SIGNS: dict[str, dict[str, Sign]] = {
    "brand": {
        **_in_two_strengths("brand-domain", "sender", _LIKE_IN_SENDER),
        **_in_two_strengths("brand-link", "link", _LIKE_IN_LINK),
        **_in_two_strengths(
            "brand-name", "sender", "It uses the name {1}, but is from {0}, which is not known to be theirs."
        ),
    },
    "acting_files": {
        "password-page": Sign("strong", "file", "It carries a web page that asks for a password: {0}."),
        "script-page": Sign(
            "strong", "file", "It carries a file that runs a script or leaves for a site when opened: {0}."
        ),
        "disguised-program": Sign("strong", "file", "It carries a program that poses as a document: {0}."),
    },
    "lying_links": {
        "false-link": Sign("strong", "link", "A link shows {0:address}, but leads to {1:address}."),
        "mismatched-link": Sign(
            "weak", "link", "A link shows {0:address}, but leads to {1:address}. That may be harmless."
        ),
    },
    "fraud": {
        "callback-bill": Sign(
            "strong",
            "text",
            "It reads as a firm's bill, but is from the free account {0:address}. Do not call {1}.",
        ),
        "diverted-payment": Sign(
            "strong", "text", "It gives new bank details, and replies go to {0:address}."
        ),
        "new-bank-details": Sign("weak", "text", "It gives new bank details. Confirm them by telephone."),
        "diverted-gift-cards": Sign(
            "strong", "text", "It asks for gift cards, and replies go to {0:address}."
        ),
        "gift-cards": Sign("weak", "text", "It asks you to buy gift cards."),
    },
}
"""By their files in `message/checks/`. They read the message alone, so the starter weighs them too."""

SITE_SIGNS: dict[str, Sign] = {
    **_in_two_strengths("lookalike-domain", "sender", _LIKE_IN_SENDER),
    **_in_two_strengths("lookalike-link", "link", _LIKE_IN_LINK),
    **_in_two_strengths("borrowed-name", "sender", "It uses the name of {1:address}, but is from {0}."),
    **_in_two_strengths("false-helpdesk", "sender", 'It warns as "{1}", but is from outside, at {0}.'),
    **_in_two_strengths(
        "known-name", "sender", "Your users write to {1}, but never have at this address at {0}."
    ),
}
"""Those that need the site. A check in `LOCAL` finds them."""

SIGNS = {name: sign for signs in (*MESSAGE_SIGNS.values(), SITE_SIGNS) for name, sign in signs.items()}

SIGNALS = (*CONTENT["signal"], *(name for signs in MESSAGE_SIGNS.values() for name in signs))
"""All that the starter weighs beside the words."""

OUTCOMES: Outcomes = {
    **CONTENT,
    "deception": {name: sign.sentence for name, sign in SIGNS.items()},
    **{name: outcomes for own in (*NETWORK.values(), *LOCAL.values()) for name, outcomes in own.items()},
    # The pipeline gives these itself, as it parses and scores.
    "attachments": {
        "read": "Text or links in {0} count as the message's own.",
        "picture": "It is little but a picture, so the text in {0} counts as its own.",
        "picture-unread": "It is little but a picture, and the text in {0} could not be read in time.",
        "active": "There is a script or a form in {0}, of a kind that honest pages have too.",
        "encrypted": "A password is needed to look inside {0}.",
        "limit": "A limit was reached inside {0}.",
        "unreadable": "Not all of {0} could be read.",
    },
    "campaign": {
        "reported": "It is a copy of mail that one user reported as spam.",
        "trapped": "It is a copy of mail that came to a trap.",
        "spam": "It is a copy of mail that an administrator, or more than one user, taught as spam.",
        "spared": "It is like mail that was reported as spam, but that does not count against its sender.",
        "ended": "It is a copy of mail that was reported as spam, but a copy was also taught as ham.",
    },
    "meaning": {
        **dict.fromkeys(("spam", "ham"), "The nearest spam lessons: {0}. The nearest ham: {1}."),
        "personal": "It was compared with its recipients' own lessons.",
        "illegible": "The words decided alone: the model does not read this message's language.",
        **dict.fromkeys(("untrained", "error", "busy", "timeout"), "The words decided alone: {0}."),
    },
}

REASONS = {
    # Any check.
    "check-failed": "The {0} check failed. The log has the cause.",
    "check-timeout": "The {0} check got no answer in time.",
    "as-recorded": "{0}",
    "for-person": "For {0:address}: {1}",
    "list": "{0}, {1}",
    "list-and-more": "{0} and {1} more",
    "quoted": '"{0}"',
    # SPF.
    "spf-pass": "The SPF record of {0} allows {1} to send its mail ({2}).",
    "spf-fail": "The SPF record of {0} does not allow {1} to send its mail ({2}).",
    "spf-softfail": "The SPF record of {0} says that {1} is probably not one of its senders ({2}).",
    "spf-neutral": "The SPF record of {0} says nothing for or against {1} ({2}).",
    "spf-no-term": "no term matches",
    "spf-no-sender-domain": "The sender's address has no domain that SPF can check.",
    "spf-no-helo-domain": "The null sender's HELO name has no domain that SPF can check.",
    "spf-no-record": "{0} has no SPF record.",
    "spf-unanswered": "SPF for {0} could not be checked: {1}.",
    "spf-broken": "SPF for {0} is broken: {1}.",
    "spf-in-record": "the record of {0} {1}",
    "spf-several": "is one of several, and there may be only one",
    "spf-too-long": "is longer than {0} bytes",
    "spf-not-ascii": "holds a character that is not printable ASCII",
    "spf-modifier-twice": "has {0}= twice",
    "spf-invalid-term": "has the invalid term {0}",
    "spf-missing-target": "it refers to {0}, which has no SPF record",
    "spf-many-lookups": "it needs more than {0} DNS look-ups",
    "spf-void-lookups": "more than {0} of its look-ups find nothing",
    "spf-many-mx": "{0} has more than {1} MX records",
    # DKIM, and the signatures of ARC.
    "dkim-header-too-large": "The header is too large to check.",
    "dkim-unknown-version": "The signature is of an unknown version.",
    "dkim-key-not-in-dns": "The signature's key is not kept in DNS.",
    "dkim-foreign-identity": "The signature's identity (i=) is outside its domain.",
    "dkim-testing": "{0} is testing DKIM, so this counts as unsigned.",
    "dkim-malformed": "The signature is malformed.",
    "dkim-sha1": "The signature uses SHA-1, which can be forged.",
    "dkim-unknown-algorithm": "The signature uses an unknown algorithm.",
    "dkim-no-selector": "The signature has no valid domain and selector.",
    "dkim-bad-b": "The signature has no valid b= tag.",
    "dkim-expires-early": "The signature expires before it was made.",
    "dkim-expired": "The signature has expired.",
    "dkim-future": "The signature is dated in the future.",
    "dkim-unknown-canonicalisation": "The signature uses an unknown canonicalisation.",
    "dkim-from-unsigned": "The signature does not cover the From field.",
    "dkim-second-from": "The message has a second From field, which is not signed.",
    "dkim-broken-line": "The header has a broken line, which could show unsigned text.",
    "dkim-bad-bh": "The signature has no valid bh= tag.",
    "dkim-body-partly-signed": "The signature leaves part of the body unsigned.",
    "dkim-body-changed": "The body is not the one that was signed.",
    "dkim-not-a-number": "The signature's {0}= tag is not a number.",
    "key-unanswered": "DNS gave no answer for the key at {0}.",
    "key-other-algorithm": "The key is for another algorithm.",
    "key-not-for-subdomains": "The key may not sign for subdomains.",
    "dkim-header-changed": "The header was changed, or was signed with another key.",
    "key-malformed": "The key's record is malformed.",
    "key-revoked": "The key has been revoked.",
    "key-not-for-sha256": "The key may not be used with SHA-256.",
    "key-not-for-mail": "The key is not for mail.",
    "key-damaged": "The key is damaged, or of an unknown type.",
    "key-too-small": "The key has only {0} bits, so it can be forged.",
    "key-too-large": "The key or its exponent is too large.",
    "key-missing": "There is no key at {0}.",
    "dkim-signed": "Signed by {0}.",
    "dkim-unsigned": "It is not signed.",
    # ARC.
    "arc-many-keys": "The chain needs more than {0} keys.",
    "arc-many-sets": "The chain has more than {0} sets.",
    "arc-misnumbered": "A field of the chain is missing, repeated or misnumbered.",
    "arc-unsound": "Seal {0} does not say that the chain before it was sound.",
    "arc-seal-with-h": "Seal {0} has an h= tag, which seals may not have.",
    "arc-seal-signed": "The newest signature covers a seal, which it may not.",
    "arc-whole": "The chain is whole, and was last sealed by {0}.",
    "arc-none": "The message has no ARC chain.",
    # DMARC.
    "dmarc-pass": "The message is from {0}, as it says: {1} passed for {2}.",
    "dmarc-fail": "Neither SPF nor DKIM shows that the message is from {0}. The DMARC record of {1} {2}.",
    "dmarc-asks-none": "asks for no action",
    "dmarc-asks-quarantine": "asks that such mail be treated as suspicious",
    "dmarc-asks-reject": "asks that such mail be rejected",
    "dmarc-no-domain": "From has no domain that DMARC can check.",
    "dmarc-no-record": "{0} has no DMARC record.",
    "dmarc-no-record-aligned": "{0} has no DMARC record, but {1} passed for {2}.",
    "dmarc-no-policy": "The DMARC record of {0} has no valid policy.",
    "dmarc-unanswered": "DMARC for {0} could not be checked: {1}.",
    "dmarc-identifier-unanswered": "{0} had a temporary error for {1}",
    # What `verify` says of a check that did not run.
    "spf-no-sender": "SPF was skipped: the envelope's sender is not known. Give --sender.",
    "spf-no-client": "SPF was skipped: {0}. Give --client to check an address.",
    "hop-missing": "no Received line names a client outside this host and server.trusted_networks",
    "hop-unclear": "the first Received line from outside does not name its client in a form that can be "
    "relied on",
    "hop-logged-in": "its sender had logged in",
    "hop-private": "it came from {0}, a private address. Name a gateway of yours in server.trusted_networks",
    "hop-foreign": "the Received line that names {0} is by a host that is not known to be yours",
    "dmarc-needs-spf": "DMARC was not decided: no signature vouches for the author, and SPF might have.",
    "dmarc-needs-answers": "DMARC was not decided: SPF or DKIM got no answer.",
    "dmarc-no-author": "DMARC was skipped: From has no address.",
    "arc-unsealed": "It has no ARC seal.",
    # The site's other servers.
    "upstream": "Your server's Authentication-Results has {0}={1}{2}.",
    "upstream-domain": " for {0:address}",
    "other-filter-header": "its {0} header",
    # DNS lists.
    "dns-list-set-aside": "{0} is set aside: {1}.",
    "dns-list-entry": "{0} ({1})",
    "dns-list-domains": "any of the message's domains",
    "dns-list-unasked": "{0}, but {1} were not looked up, as there are too many",
    "dns-list-lists-all": "it lists {0}, which no list may, so it may be listing everything",
    "dns-list-gone": "it does not list its test entry {0}, so it is gone or closed to this resolver",
    "dns-list-test-late": "its test was not answered in time",
    "dns-list-odd-answer": "it answered {0}, which is not a list's code",
    "dns-list-error-code": "it answered with the error code {0}, as lists do to public resolvers and "
    "heavy users",
    # Viruses and files.
    "scan-cut-short": "it is larger than limits.message_bytes",
    "scan-timeout": "clamd at {0} gave no answer in {1:g} seconds",
    "unnamed-file": "an unnamed file",
    # Lists, names and records.
    "sites-list": "The",
    "own-list": "{0:address}'s own",
    "protected-name": "the name {0}",
    "protected-address": "an address at {0} as the name",
    "no-address": "no address",
    "some-user": "a user",
    "sites-lessons": "the site's",
    "own-lessons": "their own",
    "sender-released": "Mail from {0:address} was released to its recipient.",
    "route-unknown": "No correction vouches for the way that it came.",
    "route-pardoned": "By {0} lessons, it came through an honest list or forwarder. "
    "The rule {1} is set aside.",
    # Users' reports.
    "report-by-stranger": "its sender did not log in, and is no authenticated user of your domains",
    "report-unaddressed": "its sender did not log in, and the report address is not in To or Cc",
    "report-both": "it went to the addresses for both spam and ham",
    "report-empty": "no message is attached. Forward it as an attachment",
    "report-too-many": "more than {0} messages are attached",
    # The second opinion.
    "meaning-neighbour": "{0} ({1:.2f})",
    "meaning-unnamed": "unnamed",
    "meaning-busy": "{0} messages were waiting for the model",
    "meaning-timeout": "the model did not answer in {0:g} s",
    "meaning-failed": "the second opinion failed, and the log has the cause",
    "meaning-too-few": "this model has embedded too few lessons in a language that it reads. "
    "Run `mailguard retrain`, or teach them again",
    # The administrator's rules.
    "rule-asks": "It matches your rule {0}, which asks for {1}.",
    "rule-leans": "It matches your rule {0}, which leans the score by {1:+g}.",
    "rule-unjudged": "It cannot be judged without knowing: {0}.",
    "rule-unproven": "The rule names its sender, but nothing shows that it came from there.",
    "rule-decided": "Your rule {0} decided.",
}
"""What an outcome does not say. One that starts in lower case is an argument of another."""

_LIST_KINDS = ("address", "domain", "network")

DECISIONS = {
    "score": "Its words decided.",
    "unfamiliar": "Its words lean to spam, but it is more like everyday good mail than like the spam that "
    "was taught. Teach it, so that mail like it can be judged.",
    "padding": "One stretch of it is plainly spam, so the good text around that is taken for padding.",
    "starter": "It is spam by general knowledge, and not by your lessons, so it is only marked.",
    "untrained": "Too little had been learned to judge it.",
    "gtube": "It holds the GTUBE test string.",
    "good-sender": "Its authenticated sender's mail was last taught as ham, so it is spam only if its "
    "words plainly are.",
    "bad-sender": "Its authenticated sender's mail was last taught as spam, so it is spam unless its "
    "words are plainly good.",
    "correspondent": "Its recipient writes to its authenticated sender, so it is spam only if its words "
    "plainly are.",
    "good-domain": "Its domain has sent only good mail, so it leans a little further to ham than its words.",
    "bad-domain": "Its words leave a doubt and its domain has sent only spam, so it leans a little to spam.",
    "reply": "It answers mail that its recipient sent, so it leans further to ham than its words say.",
    **{f"allow-{kind}": "Its sender is on the allow list." for kind in _LIST_KINDS},
    **{f"deny-{kind}": "Its sender is on the deny list." for kind in _LIST_KINDS},
    "dmarc": "It fails DMARC, and the domain that it claims asks that such mail be distrusted.",
    "listed-client": "A DNS list names its client.",
    "listed-domain": "A DNS list names one of its domains.",
    "own-domain": "It claims one of your domains, but came from outside without authentication.",
    "protected-name": "It shows a protected name on another address.",
    "bounce": "It is a bounce of mail that its recipient sent.",
    "dmarc-report": "It is a DMARC report about one of your domains.",
    "backscatter": "It is a bounce of mail that was never sent from here.",
    "padded-from": "Its From header is padded so that it cannot be checked.",
    "deception": "It shows signs of deception. Only the administrator's allow list or rules excuse those.",
    "campaign": "It is a copy of mail that was reported as spam.",
    "subscription-bomb": "It is part of a flood of sign-ups from new domains, so it is marked while that "
    "lasts.",
    "report": "It is a user's report, which is passed on whatever it holds.",
    "self-taught": "Its words look like spam, but the site's spam lessons are presumed, so it is not "
    "marked for them.",
    "virus": "ClamAV found a virus in it, so nothing else counts.",
    "unscanned": "It could not be scanned for viruses, so it has to wait.",
    "too-large": "It is larger than ClamAV takes, so it could not be scanned for viruses.",
    "released": "It was released from the quarantine.",
    "greylist": "It was doubtful and from a stranger, who was asked to try again.",
    "limited": "It would have taken its login past the limit of recipients in an hour.",
    "suspended": "Its login is suspended for sending spam.",
    "unfiltered": "Its recipient has chosen to have no filtering.",
    "notice": "mailguard wrote it.",
    "scoring-error": "A fault stopped it from being scored. The log has the cause.",
    # No longer given, but a history may hold it.
    "opening": "Its first words are plainly spam, so the good text after them is taken for padding.",
}
"""By the code of what decided."""


def until_trained(spam_needed: int, ham_needed: int, has_starter: bool) -> str:
    """What becomes of mail meanwhile, to follow the word "mail"."""
    needed = [
        f"{count} more {label}" for label, count in (("spam", spam_needed), ("ham", ham_needed)) if count
    ]
    unless = ", unless the starter knows it for spam" if has_starter else ""
    return f"passes as untrained until {' and '.join(needed)} are learned{unless}"
