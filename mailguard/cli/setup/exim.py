"""Exim asks mailguard through the `spam` condition of its DATA ACL."""

import re
from pathlib import Path

from mailguard.cli.setup.recipe import Recipe
from mailguard.config import Config
from mailguard.message.headers.marking import reserved_headers
from mailguard.server.frontends.spamd.exim import MAX_USER, USER_MARK

# Exim sends an envelope of its own making along with the message.
_ENVELOPE_SHARE = 0.02
# Exim indents each later line of the report. Without the last, and the indents, it is our headers.
# The report is kept in an acl_m variable, as those never outlive their message.
_ACL = r"""  warn    remove_header  = %(ours)s

  # Exim sends the sender and the recipients itself. This tells mailguard the rest.
  warn    set acl_m_guard_user = %(mark)s$sender_host_address,\
            ${sg{$authenticated_id}{%(unsafe)s}{_}},\
            ${sg{$sender_helo_name}{%(unsafe)s}{_}},
          set acl_m_guard_user = ${sg{${length_%(max_user)d:$acl_m_guard_user}}{:}{::}}

  # Your users' mail gets no headers, and these lines let it go on while mailguard is out of reach.
  warn    authenticated  = *
          condition      = ${if and{{def:authenticated_id}{<={$message_size}{%(size)d}}}}
          spam           = $acl_m_guard_user :true/defer_ok
          set acl_m_guard_out = $spam_report

  defer   condition      = ${if match{$acl_m_guard_out}{\N^Action: defer\N}}
          message        = 4.7.1 Your account cannot send this now: try later, or ask your postmaster

  deny    condition      = ${if match{$acl_m_guard_out}{\N^Action: reject\N}}
          message        = 5.7.1 Message rejected by this site's policy

  # While mailguard is out of reach, this defers the message.
  deny    !authenticated = *
          condition      = ${if <={$message_size}{%(size)d}}
          spam           = $acl_m_guard_user :true
          set acl_m_guard = $spam_report
          condition      = ${if match{$spam_report}{\N\n Action: reject\N}}
          message        = 5.7.1 Message rejected as spam

  warn    condition      = ${if def:acl_m_guard}
          add_header     = :at_start:${sg{${sg{$acl_m_guard}{\N\n Action: .*\N}{}}}{\N\n \N}{\n:at_start:}}
"""
_ALL_IS_SCANNED = r"""
  # No mail goes on that was not scanned for viruses.
  deny    condition      = ${if >{$message_size}{%(size)d}}
          message        = 552 5.3.4 Message too large to be scanned for viruses

  defer   condition      = ${if !match{$acl_m_guard$acl_m_guard_out}{Action: }}
          message        = 4.7.1 Message cannot be scanned for viruses now, try again later
"""
# No answer, and no lack of one, stops a message. $spam_action is still the other scanner's at the start.
_OBSERVING_ACL = r"""  warn    remove_header  = %(ours)s
          set acl_m_guard_user = %(mark)s$sender_host_address,\
            ${sg{$authenticated_id}{%(unsafe)s}{_}},\
            ${sg{$sender_helo_name}{%(unsafe)s}{_}},$spam_action,
          set acl_m_guard_user = ${sg{${length_%(max_user)d:$acl_m_guard_user}}{:}{::}}

  warn    condition      = ${if <={$message_size}{%(size)d}}
          spam           = $acl_m_guard_user :true
          condition      = ${if match{$spam_report}{\N^X-Mailguard: \N}}
          add_header     = :at_start:${sg{$spam_report}{\N(?s)\n.*\N}{}}
"""
# In User, a comma would begin another field, and a slash an option of Exim's.
_UNSAFE = r"\N[^\w.:@+=\[\]-]\N"

# Exim 4.96 removes headers only by name, so the site's own, which stand above its Received, are put back.
# It shows only the first 64 KB of headers, beyond which a forged one could hide. $h_ would miss a name with
# a space before its colon.
_FORGED_RESULTS = r"""
  # Remove Authentication-Results that a sender wrote in your name. Yours stay if you add them in
  # this ACL, or earlier with :at_start:. Run setup again if any of those names changes.
  warn    %(hosts)scondition      = ${if or{\
            {>{${strlen:$message_headers_raw}}{60000}}\
            {match{${sg{$message_headers_raw}{\N%(quoting_or_fold)s\N}{}}}\
              {\N(?im)^Authentication-Results\s*:.*(?<![\w.-])(?:%(servers)s)(?![\w-])\N}}}}
          remove_header  = Authentication-Results
          set acl_m_guard_own = ${sg{$message_headers_raw}{\N(?ms)^Received:.*\N}{}}
          set acl_m_guard_own = ${sg{$acl_m_guard_own}\
            {\N(?im)^(?!Authentication-Results:)%(header)s\N}{}}
          condition      = ${if def:acl_m_guard_own}
          add_header     = ${sg{$acl_m_guard_own}{\N(?m)^(\S)\N}{:at_start:\$1}}
"""
_QUOTING_OR_FOLD = r'["\\]|\n(?=[ \t])'
_HEADER = r"\S.*\n?(?:[ \t].*\n?)*"


def acl(config: Config) -> str:
    recipe = Recipe("This needs an Exim with content scanning: on Debian, exim4-daemon-heavy.")
    address = recipe.listener(config.server, "spamd")
    written = Path(address.path).absolute() if address.path else f"{address.host} {address.port}"
    # A colon would separate two servers.
    server = f"{'<; ' * (':' in str(written))}{written}"
    recipe.add("main configuration", f"spamd_address = {server}\n")
    size = config.limits.message_bytes * (1 - _ENVELOPE_SHARE)
    ours = " : ".join(name.decode().title() for name in reserved_headers(config.filter.observes))
    values = {"ours": ours, "size": size, "mark": USER_MARK, "max_user": MAX_USER, "unsafe": _UNSAFE}
    if not config.filter.observes:
        lines = _ACL + _ALL_IS_SCANNED if config.checks.clamav else _ACL
        recipe.add("acl_smtp_data, before its final accept", lines % values + _forged_results(config))
        return str(recipe)
    recipe.add("acl_smtp_data, before its final accept", _OBSERVING_ACL % values)
    recipe.note("These lines only observe. Run setup again when you change filter.mode.")
    recipe.note("If Exim asks another scanner too, put them below its lines, and keep its address as OLD in:")
    recipe.note(f"  spamd_address = ${{if def:acl_m_guard_user {{{server}}}{{OLD}}}}")
    return str(recipe)


def _forged_results(config: Config) -> str:
    own = [config.server.name] * config.checks.authenticates
    servers = [*config.people.authentication_servers, *own]
    trusted = config.server.trusted_networks
    if not (gateways := " ; ".join(str(network) for network in trusted if not network.range.is_loopback)):
        return _removal(servers)
    # A trusted gateway writes such headers itself, and must remove forged ones. It does not know our name.
    return _removal(servers, f"!hosts         = <; {gateways}") + _removal(
        own, f"hosts          = <; {gateways}"
    )


def _removal(servers: list[str], hosts: str = "") -> str:
    if not servers:
        return ""
    return _FORGED_RESULTS % {
        "quoting_or_fold": _QUOTING_OR_FOLD,
        "header": _HEADER,
        "servers": "|".join(map(re.escape, servers)),
        "hosts": hosts and f"{hosts}\n          ",
    }
