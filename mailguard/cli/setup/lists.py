"""How to choose DNS lists."""

from mailguard.cli.setup.recipe import Recipe
from mailguard.config import Config

_BEFORE_CHOOSING = """\
DNS lists name the addresses and domains that spam comes from. None is on by default.
One listing makes a message spam, so choose few, and only those that you trust that far.

What they learn: a client list is told the address of each outside host that sends you mail.
A domain list is told the hosts of its senders, signers and links. Neither sees the text.

Terms: each list has its own, and they change. Read them before you use it.

  Zone                     Lists      Terms
  zen.spamhaus.org         clients    Free for low-volume, non-commercial use: spamhaus.org
  dbl.spamhaus.org         domains    The same
  KEY.zen.dq.spamhaus.net  clients    The same lists with an account's key, which also work
  KEY.dbl.dq.spamhaus.net  domains      from hosting networks that Spamhaus refuses: spamhaus.com
  bl.spamcop.net           clients    Free. Quick to list, even large providers: spamcop.net
  b.barracudacentral.org   clients    Free once you register your resolver: barracudacentral.org
  multi.surbl.org          domains    Free for small sites, paid beyond that: surbl.org
  multi.uribl.com          domains    Free at low volume, paid beyond that: uribl.com

You need a resolver of your own. Lists refuse public resolvers, and often a hosting provider's.
On Debian, `apt install unbound` gives you one on 127.0.0.1. It must not forward to another."""
_LISTS = """\
checks:
  client_lists: [zen.spamhaus.org]
  domain_lists: [dbl.spamhaus.org]
"""
_AFTERWARDS = """\
If the file has one of these sections already, add the lines to it.
To count only some of a list's codes, write them after it: "zen.spamhaus.org=127.0.0.[2..11]".
Then run `mailguard doctor`, which tests each list, and reload mailguard."""


def choosing(config: Config) -> str:
    recipe = Recipe(_BEFORE_CHOOSING)
    if in_use := (*config.checks.client_lists, *config.checks.domain_lists):
        recipe.note(f"You now use: {', '.join(map(str, in_use))}")
    resolver = "" if config.dns.servers else "dns:\n  servers: [127.0.0.1]\n"
    recipe.add("mailguard.yaml, if Spamhaus's terms fit your site", resolver + _LISTS)
    recipe.note(_AFTERWARDS)
    return str(recipe)
