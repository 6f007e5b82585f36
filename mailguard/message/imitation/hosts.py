"""The parts of a host's name, and the hosts that carry other people's names honestly."""

import re
from functools import lru_cache
from typing import NamedTuple

from mailguard.core.free_mail import is_free_mail
from mailguard.message.imitation.words import words_in

# Mailing services, help desks, office software, gateways and mirrors.
SERVICES = words_in("""
    amazonses.com sendgrid.net mailgun.org mandrillapp.com mcsv.net mcdlv.net rsgsv.net list-manage.com
    mailchimpapp.net campaign-archive.com sparkpostmail.com mailjet.com mtasv.net postmarkapp.com brevo.com
    brevosend.com sendinblue.com exacttarget.com exct.net marketo.com mktomail.com responsys.net eloqua.com
    createsend.com constantcontact.com ccsend.com klaviyomail.com hubspot.com hubspotemail.net substack.com
    qualtrics.com qemailserver.com medallia.com surveymonkey.com typeform.com jotform.com formspree.io
    wufoo.com trustpilot.com eventbrite.com meetup.com narvar.com aftership.com myshopify.com groups.io
    zendesk.com freshdesk.com freshservice.com service-now.com atlassian.net atlassian.com helpscout.net
    helpscoutapp.com intercom-mail.com intercom.io zohodesk.com topdesk.net kayako.com statuspage.io
    sharepoint.com slack.com okta.com auth0.com onelogin.com duosecurity.com 1password.com salesforce.com
    force.com zoom.us webex.com box.com egnyte.com sharefile.com monday.com asana.com trello.com notion.so
    gitlab.com myworkday.com myworkdayjobs.com workday.com bamboohr.com personio.de personio.com
    successfactors.com greenhouse.io lever.co workable.com workablemail.com icims.com taleo.net calendly.com
    outlook.com mcas.ms mimecast.com pphosted.com translate.goog ampproject.org archive.org edgekey.net
    edgesuite.net akamaized.net akamai.net doubleclick.net cloudflare.net
""")
# Firms name their buckets and servers here for their domains.
CLOUDS = words_in("amazonaws.com amazoncognito.com windows.net azurewebsites.net googleapis.com")
# Anybody can have a site or an address under these at once.
OPEN_HOSTS = CLOUDS | words_in("""
    onmicrosoft.com appspot.com firebaseapp.com duckdns.org
    web.app pages.dev workers.dev r2.dev netlify.app vercel.app herokuapp.com glitch.me github.io gitlab.io
    weebly.com wixsite.com webflow.io blogspot.com wordpress.com 000webhostapp.com
""")
CHEAP_ENDINGS = words_in("""
    icu xyz top club site online buzz cf ga ml gq tk work monster cyou cam rest pw bar sbs cfd click quest
    bond lol vip live shop store website space fun link
""")
_UNDER_A_COUNTRY = re.compile(
    r"(?:com?|org?|net?|ac|ad|edu?|go[vb]?|gouv|g[cv]|ltd|plc|me|mil|sch)\.[a-z]{2}"
)
_GOVERNMENT = re.compile(r"gov|mil|(?:go[vb]?|gouv|g[cv]|mil)\.[a-z]{2}")


class Host(NamedTuple):
    """www.example.co.uk has the subdomains (www,), the name example and the ending co.uk."""

    subdomains: tuple[str, ...]
    name: str
    ending: str

    @property
    def domain(self) -> str:
        return f"{self.name}.{self.ending}"

    @property
    def site(self) -> str:
        """The part that has one owner."""
        is_tenant = self.subdomains and self.domain in OPEN_HOSTS
        return f"{self.subdomains[-1]}.{self.domain}" if is_tenant else self.domain

    @property
    def is_free_mail(self) -> bool:
        return not self.subdomains and is_free_mail(self.domain)

    @property
    def is_governments(self) -> bool:
        return bool(_GOVERNMENT.fullmatch(self.ending))


@lru_cache(4096)
def host_of(canonical: str) -> Host:
    """Not by the list of public suffixes, which is slow to load and takes github.io for an ending."""
    labels = canonical.split(".")
    ending = labels.pop() if len(labels) > 1 else ""
    if len(labels) > 1 and _UNDER_A_COUNTRY.fullmatch(longer := f"{labels[-1]}.{ending}"):
        ending, labels = longer, labels[:-1]
    return Host(tuple(labels[:-1]), labels[-1], ending)
