"""Exim asks mailguard through the `spam` condition of its DATA ACL."""

from pathlib import Path

from mailguard.admin.setup.recipe import Recipe
from mailguard.config import Config
from mailguard.message.marking import OUR_HEADERS

# Exim sends an envelope of its own making along with the message.
_ENVELOPE_SHARE = 0.02
# Exim indents each later line of the report. Without the last, and the indents, it is our headers.
# The report is kept in an acl_m variable, as those never outlive their message.
_ACL = r"""  warn    remove_header  = %(ours)s

  # While mailguard is out of reach, this defers the message.
  deny    !authenticated = *
          condition      = ${if <={$message_size}{%(size)d}}
          spam           = nobody:true
          set acl_m_guard = $spam_report
          condition      = ${if match{$spam_report}{\N\n Action: reject\N}}
          message        = 5.7.1 Message rejected as spam

  warn    condition      = ${if def:acl_m_guard}
          add_header     = :at_start:${sg{${sg{$acl_m_guard}{\N\n Action: .*\N}{}}}{\N\n \N}{\n:at_start:}}
"""


def acl(config: Config) -> str:
    recipe = Recipe("This needs an Exim with content scanning: on Debian, exim4-daemon-heavy.")
    address = recipe.listener(config.server, "spamd")
    written = Path(address.path).absolute() if address.path else f"{address.host} {address.port}"
    # A colon would separate two servers.
    recipe.add("main configuration", f"spamd_address = {'<; ' * (':' in str(written))}{written}\n")
    size = config.limits.message_bytes * (1 - _ENVELOPE_SHARE)
    ours = " : ".join(name.title() for name in OUR_HEADERS)
    recipe.add("acl_smtp_data, before its final accept", _ACL % {"ours": ours, "size": size})
    return str(recipe)
