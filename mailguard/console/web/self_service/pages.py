"""What a user sees and does. Only a POST changes anything, since scanners open every link."""

import time
from email.utils import getaddresses
from typing import get_args

from flask import Blueprint, Response, abort, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from mailguard.config.cutoffs import Filtering
from mailguard.console.selfservice.audience import digest_address
from mailguard.console.selfservice.choices import choose, preference_of
from mailguard.console.selfservice.digest import likeness_to_spam
from mailguard.console.selfservice.filed import MOST_FILED, filed_as_spam
from mailguard.console.selfservice.links import Visitor, make_link
from mailguard.console.selfservice.wording import link_wording
from mailguard.console.web import letter
from mailguard.console.web.context import config
from mailguard.console.web.errands import release_slot
from mailguard.delivery.mailings import Round, open_mailings
from mailguard.delivery.notices import send_notice
from mailguard.learning.training.listing import BadEntryError, add_entry, listed_entries, remove_entry
from mailguard.message.parsed import as_far_as_readable
from mailguard.records.history.teaching import teach
from mailguard.records.quarantine.allowing import sole_author
from mailguard.records.quarantine.catalogue import HeldMessage, HeldQuery
from mailguard.records.quarantine.manager import NotAllowedError, Quarantine
from mailguard.records.quarantine.shelf import not_held
from mailguard.store.preferences import Preference

blueprint = Blueprint("my", __name__)

PAGE_ROWS = 50
_RENEWAL_SECONDS = 3600


# Mail programs may drop the last slash, and a redirect would name the address behind the proxy.
@blueprint.get("/", strict_slashes=False)
def held() -> ResponseReturnValue:
    quarantine = Quarantine(config())
    messages = sorted(quarantine.search(HeldQuery(recipient=_visitor().address))[0], key=likeness_to_spam)
    last = max(len(messages) - 1, 0) // PAGE_ROWS
    page = min(max(request.args.get("page", 0, int), 0), last)
    return render_template(
        "my/held.html",
        messages=messages[page * PAGE_ROWS :][:PAGE_ROWS],
        total=len(messages),
        page=page,
        last=last,
        is_partial=bool(quarantine.warning),
        days=config().quarantine.days,
    )


@blueprint.get("/held/<mail_id>")
def message(mail_id: str) -> ResponseReturnValue:
    """There is no download, which would go round the scan for viruses that a release has."""
    found, raw = _read(mail_id)
    return render_template("my/message.html", message=found, letter=letter.Letter.of(raw, for_recipient=True))


@blueprint.get("/held/<mail_id>/frame")
def frame(mail_id: str) -> Response:
    return letter.frame(_read(mail_id)[1])


@blueprint.post("/held/<mail_id>/<any(release, allow, delete, block):deed>")
def settle(mail_id: str, deed: str) -> ResponseReturnValue:
    """The sender is listed first: if that is refused, nothing has happened."""
    quarantine, address, (_, raw) = Quarantine(config()), _visitor().address, _read(mail_id)
    if deed in ("allow", "block"):
        author = sole_author(list(as_far_as_readable(raw).authors))
        add_entry(config(), "allow" if deed == "allow" else "block", author, address)
    if deed in ("release", "allow"):
        with release_slot():
            quarantine.release(mail_id, address, by_recipient=True)
    else:
        quarantine.delete(mail_id, address)
    return _back("my.held", deed)


@blueprint.get("/spam")
def spam() -> ResponseReturnValue:
    filed = [(one, _address_in(one.author)) for one in filed_as_spam(config(), _visitor().person)]
    return render_template("my/spam.html", filed=filed, most=MOST_FILED, history=config().history)


@blueprint.post("/spam/<mail_id>")
def not_spam(mail_id: str) -> ResponseReturnValue:
    person = _visitor().person
    if not (found := [one for one in filed_as_spam(config(), person) if one.id == mail_id]):
        raise not_held(mail_id)
    if found[0].needs_administrator:
        raise NotAllowedError
    teach(config(), [mail_id], "ham", person, "own-page")
    return _back("my.spam", "taught")


@blueprint.get("/senders")
def senders() -> ResponseReturnValue:
    return render_template("my/senders.html", entries=listed_entries(config(), _visitor().address))


@blueprint.post("/senders/<any(allow, block, remove):deed>")
def change_sender(deed: str) -> ResponseReturnValue:
    sender, address = request.form.get("sender", ""), _visitor().address
    if deed == "remove":
        remove_entry(config(), sender, address)
    else:
        add_entry(config(), "allow" if deed == "allow" else "block", sender, address)
    return _back("my.senders", f"{deed}-sender")


@blueprint.get("/settings")
def settings() -> ResponseReturnValue:
    own = preference_of(config(), _visitor().person)
    return render_template("my/settings.html", own=own, how_often=config().self_service.digest)


@blueprint.post("/settings")
def save_settings() -> ResponseReturnValue:
    chosen = [level for level in get_args(Filtering) if level == request.form.get("filtering")]
    if not chosen:
        abort(400, "Choose how your mail is to be filtered.")
    choose(config(), _visitor().person, Preference(chosen[0], "digest" in request.form))
    return _back("my.settings", "saved")


@blueprint.post("/renew")
def renew() -> ResponseReturnValue:
    """The new link goes to the mailbox, so an old one that has strayed gains nothing."""
    visitor = g.pop("visitor")
    if not (address := digest_address(config(), visitor.address, is_local=True)):
        abort(403, "No link can be sent to this address.")
    due = Round(int(time.time()), _RENEWAL_SECONDS)
    with (
        release_slot(),
        open_mailings(config()) as mailings,
        mailings.turn("link", visitor.person, due) as is_ours,
    ):
        if is_ours:
            send_notice(config(), address, *link_wording(config(), make_link(config(), mailings, address)))
    return render_template("my/expired.html", is_renewed=True)


def _visitor() -> Visitor:
    visitor: Visitor = g.visitor
    return visitor


def _read(mail_id: str) -> tuple[HeldMessage, bytes]:
    """To read what a rule held is as good as to release it, and to delete it would hide it from review."""
    found, raw = Quarantine(config()).read(mail_id, _visitor().address)
    if found.needs_administrator:
        raise NotAllowedError
    return found, raw


def _address_in(author: str) -> str:
    try:
        return sole_author([address for _, address in getaddresses([author])])
    except BadEntryError:
        return ""


def _back(endpoint: str, done: str) -> ResponseReturnValue:
    return redirect(url_for(endpoint, done=done, page=request.args.get("page", type=int)), 303)
