"""Why a message is spam, as its recipient is told. `core/codes.py` has the administrator's fuller account."""

from collections.abc import Iterable

from mailguard.core.addresses import readable
from mailguard.core.safetext import printable
from mailguard.core.verdict import DECEPTION, CheckResult, RuleCode, administrators_rule
from mailguard.languages.reader import N_, Reader

_BY_CONTENTS = N_("Its contents look like spam.")
_BY_RULE = N_("A rule that your mail administrator set applies to it.")
_DECISIONS: dict[str, str] = {
    RuleCode.VIRUS: N_("It contains a virus."),
    **dict.fromkeys((RuleCode.UNSCANNED, RuleCode.TOO_LARGE), N_("It could not be checked for viruses.")),
    RuleCode.GTUBE: N_("It is a test message for spam filters."),
    **dict.fromkeys(
        (RuleCode.DENY_ADDRESS, RuleCode.DENY_DOMAIN, RuleCode.DENY_NETWORK), N_("Its sender is blocked.")
    ),
    **dict.fromkeys(
        (RuleCode.LISTED_CLIENT, RuleCode.LISTED_DOMAIN),
        N_("It comes from, or links to, a known source of spam."),
    ),
    **dict.fromkeys(
        (RuleCode.DMARC, RuleCode.OWN_DOMAIN, RuleCode.PADDED_FROM),
        N_("Its sender's address appears to be forged."),
    ),
    RuleCode.PROTECTED_NAME: N_("It uses a trusted name with an address that does not belong to that name."),
    RuleCode.BACKSCATTER: N_("It is a delivery report for a message that you did not send."),
    RuleCode.DECEPTION: N_("It shows signs of a scam."),
    RuleCode.SUBSCRIPTION_BOMB: N_("It is part of a flood of sign-up messages to your address."),
    RuleCode.BAD_SENDER: N_("Earlier mail from its sender was reported as spam."),
    RuleCode.CAMPAIGN: N_("It is a copy of a message that was reported as spam."),
}

_LIKE_IN_SENDER = N_("Its sender uses %(found)s, which looks like %(original)s but is different.")
_LIKE_IN_LINK = N_("A link leads to %(found)s, which looks like %(original)s but is different.")
_BORROWED_NAME = N_("It uses the name of %(original)s, but comes from %(found)s.")
_FALSE_LINK = N_("A link shows %(shown)s, but leads to %(target)s.")
_BANK_DETAILS = N_("It gives new bank details. Confirm them by calling a number that you already know.")
_GIFT_CARDS = N_("It asks you to buy gift cards.")

SIGN_SENTENCES: dict[str, tuple[str, tuple[str, ...]]] = {
    **{
        prefix + name: (sentence, ("found", "original"))
        for prefix in ("", "possible-")
        for name, sentence in {
            "brand-domain": _LIKE_IN_SENDER,
            "lookalike-domain": _LIKE_IN_SENDER,
            "brand-link": _LIKE_IN_LINK,
            "lookalike-link": _LIKE_IN_LINK,
            "brand-name": _BORROWED_NAME,
            "borrowed-name": _BORROWED_NAME,
            "false-helpdesk": N_("It poses as your help desk, but comes from outside, from %(found)s."),
            # Whom a colleague writes to is not for this reader to learn.
            "known-name": N_("It uses a familiar name, but comes from a new address at %(found)s."),
        }.items()
    },
    "password-page": (N_("Its attachment %(name)s asks for a password."), ("name",)),
    **dict.fromkeys(
        ("script-page", "disguised-program"),
        (N_("Its attachment %(name)s could harm you if you open it."), ("name",)),
    ),
    **dict.fromkeys(("false-link", "mismatched-link"), (_FALSE_LINK, ("shown", "target"))),
    "callback-bill": (
        N_("It looks like a company's bill, but comes from a free mail account. Do not call its number."),
        (),
    ),
    **dict.fromkeys(("diverted-payment", "new-bank-details"), (_BANK_DETAILS, ())),
    **dict.fromkeys(("diverted-gift-cards", "gift-cards"), (_GIFT_CARDS, ())),
}
"""By sign: its sentence, and what that calls the sign's arguments."""
_MOST_SHOWN = 300


def why(reader: Reader, rule: str, results: Iterable[CheckResult] = ()) -> list[str]:
    """For mail that was marked, held or refused: what decided, then each sign of deception in `results`."""
    decided = _BY_RULE if administrators_rule(rule) else _DECISIONS.get(rule, _BY_CONTENTS)
    signs = (_sign(reader, result) for result in results if result.check == DECEPTION)
    return list(dict.fromkeys([reader.gettext(decided), *filter(None, signs)]))


def _sign(reader: Reader, result: CheckResult) -> str:
    """Empty if the sign is a newer release's, or its arguments are withheld from this reader."""
    sentence, names = SIGN_SENTENCES.get(result.outcome, ("", ()))
    arguments = result.reason.arguments if result.reason and not result.reason.code else ()
    if len(arguments) < len(names):
        return ""
    # A look-alike keeps its xn-- form, in which the difference shows.
    values = {
        name: printable(readable(str(value)) if name in ("original", "shown") else str(value), _MOST_SHOWN)
        for name, value in zip(names, arguments, strict=False)
    }
    return reader.gettext(sentence, **values)
