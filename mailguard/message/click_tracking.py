"""Links that honest mail sends through another host, to count who follows them or to check them."""

import re

from mailguard.core.addresses import registered_domain

_SERVICES = """
list-manage.com mailchi.mp mandrillapp.com sendgrid.net mailgun.org mailgun.net awstrack.me pstmrk.it mjt.lu
sparkpostmail.com spgo.io rs6.net createsend.com createsend1.com hubspotlinks.com hubspotemail.net aweber.com
hubspotlinksstarter.com hubspotlinksfree.com sidekickopen.com exct.net exacttarget.com pardot.com eloqua.com
en25.com klclick.com klclick1.com klclick2.com klclick3.com sendibt2.com sendibt3.com sendibm1.com mlsend.com
sendibm3.com mlsend2.com substack.com beehiiv.com convertkit-mail.com convertkit-mail2.com kit-mail3.com
getresponse.com activehosted.com acemlna.com acemlnb.com customeriomail.com intercom-mail.com emltrk.com
govdelivery.com e2ma.net icptrack.com cleverreach.com crsend.com maillist-manage.com mailtrack.io yesware.com
mixmax.com streak-link.com bananatag.com outreach.io salesloft.com dotdigital-email.com emarsys.net
mailanyone.net mailcontrol.com edgepilot.com inky.com avanan.click titanhq.com emailprotection.link
hornetsecurity.com vadesecure.com egress.com exclaimer.net menlosecurity.com
"""
"""Mailing services, and the security gateways whose links do not say where they lead."""
_SERVICE_DOMAINS = frozenset(_SERVICES.split())
# Few messages need these, so they wait in the cache of the re module.
_HOST = (
    r"(?:[\w-]*(?:cli[ck]|track|trk|link|redir)[\w-]*|url\d*|e-?mail\w*|mailing|news\w*"
    r"|go|em\d*|ct|[celrt]\d*)\.[^.]+\."
)
_PATH = r"(?i)/\w*(?:click|track|redir)\w*(?:\.\w+)?(?:[/?]|$)"
_SHORT_PATH = r"(?i)/(?:trk?|links?|lnk|out|go|ls|wf|ss|nl?|c[lp]?\d?|[elrt]\d?)(?:\.\w+)?[/?]."
_TOKEN = r"(?=[A-Za-z_-]{0,40}\d)[\w-]{16}|\d{3}[/.-]\d{3}"


def is_rewriting_service(host: str) -> bool:
    return ".".join(host.split(".")[-2:]) in _SERVICE_DOMAINS or bool(
        re.fullmatch(r"cmail\d+\.com", registered_domain(host))
    )


def looks_like_tracking(host: str, path: str) -> bool:
    """Whether it is named as trackers are, such as click.shop.example or /track/…"""
    return len(path) > 1 and bool(re.match(_HOST, host) or re.search(_PATH, path))


def has_token(path: str) -> bool:
    """A tracker's link has to say which message and which target it stands for."""
    return re.search(_TOKEN, path) is not None


def has_trackers_path(path: str) -> bool:
    """Such as /r/81. Any site may have that, so it tells only on the sender's own."""
    return re.match(_SHORT_PATH, path) is not None
