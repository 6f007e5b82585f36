"""A line for each check: its file, and the names and outcomes of the results that it can give.

Rules are validated against these without loading the checks, and the metrics start with them at zero.
"""

Outcomes = dict[str, tuple[str, ...]]

_AUTHENTICATION = ("pass", "fail", "softfail", "neutral", "none", "policy", "permerror", "temperror")
_LISTING = ("listed", "clear", "error", "skipped")
_RECORD = (
    "good",
    "bad",
    "mixed",
    "correspondent",
    "known",
    "good-domain",
    "bad-domain",
    "pardoned",
    "unknown",
)

NETWORK: dict[str, Outcomes] = {
    "virus": {"virus": ("clean", "suspicious", "infected", "error")},
    "spf": {"spf": _AUTHENTICATION},
    "dkim": {"dkim": _AUTHENTICATION},
    "arc": {"arc": _AUTHENTICATION, "forwarder": ("pass",)},
    "dmarc": {"dmarc": _AUTHENTICATION, "aligned": ("pass",), "list": ("possible",)},
    "client_lists": {"client-list": _LISTING},
    "domain_lists": {"domain-list": _LISTING},
    "greylist": {"greylist": ("new", "early", "retried", "error")},
    "outbound": {"outbound": ("counted", "limited", "suspended", "unnamed", "error")},
}
"""In `filter/checks/network/`. They run side by side, each from its stage on."""

LOCAL: dict[str, Outcomes] = {
    "upstream": {},
    "release": {"release": ("released", "notice")},
    "gtube": {"gtube": ("found",)},
    "lists": {"lists": ("allow", "deny", "unproven")},
    "padded_from": {"from": ("padded",)},
    "protected_domain": {"own-domain": ("forged",)},
    "protected_name": {"name": ("forged",)},
    "reply": {"reply": ("found",)},
    "other_filter": {"other-filter": ("spam", "unsure", "ham", "none")},
    "route": {"route": ("pass",)},
    "reputation": {"reputation": _RECORD},
    "stranger": {"stranger": ("authenticated", "unauthenticated")},
    "report": {"report": ("spam", "ham", "ignored")},
    "self_taught": {"self-taught": ("spared", "tag-only")},
}
"""In `filter/checks/`. They run in this order after the network checks, and read earlier results."""

OUTCOMES: Outcomes = {
    **{name: outcomes for own in (*NETWORK.values(), *LOCAL.values()) for name, outcomes in own.items()},
    # The pipeline gives these itself, as it parses and scores.
    "attachments": ("read", "encrypted", "limit", "unreadable"),
    "meaning": ("spam", "ham", "personal", "untrained", "error"),
}
