"""Dovecot files what mailguard has flagged, and reports what its users move."""

import re

from mailguard.cli.common.programs import output_of
from mailguard.cli.setup import imapsieve, recall_access
from mailguard.cli.setup.recipe import Recipe, keep_default_listener
from mailguard.config import Config

_SCRIPT = f"{imapsieve.SCRIPT_DIR}/junk.sieve"
_SETTINGS = {
    "2.3": f"""\
protocol lmtp {{
  mail_plugins = $mail_plugins sieve
}}
protocol lda {{
  mail_plugins = $mail_plugins sieve
}}
plugin {{
  # If sieve_before is set already, use sieve_before2.
  sieve_before = {_SCRIPT}
}}
""",
    "2.4": f"""\
protocol lmtp {{
  mail_plugins {{
    sieve = yes
  }}
}}
protocol lda {{
  mail_plugins {{
    sieve = yes
  }}
}}
sieve_script mailguard {{
  type = before
  path = {_SCRIPT}
}}
""",
}
_RULE = """\
require ["fileinto", "imap4flags", "mailbox"];

# Mail programs can show this keyword as a warning or a tag.
if exists "X-Mailguard-Deception" {{
  addflag "$Phishing";
}}
if header :is "X-Spam-Flag" "YES" {{
  if mailboxexists {junk} {{
    fileinto {junk};
{elsewhere}  }} else {{
    fileinto :create {junk};
  }}
  stop;
}}
"""
_ELSEWHERE = """\
  }} elsif mailboxexists {junk} {{
    fileinto {junk};
"""
# Sites that came from Courier or Cyrus keep their folders there.
_USUAL_PREFIX = "INBOX."


def sieve(version: str | None, prefix: str | None) -> str:
    version, guess = _choose(version)
    prefix = installed_prefix() if prefix is None else prefix
    recipe = Recipe(
        f"File spam into each user's {prefix}Junk folder. This needs Dovecot {version} and its Sieve plugin."
    )
    recipe.add("/etc/dovecot/conf.d/95-mailguard.conf", _SETTINGS[version])
    # No prefix is also what is found where Dovecot's settings cannot be read.
    elsewhere = "" if prefix else _ELSEWHERE.format(junk=imapsieve.quoted(f"{_USUAL_PREFIX}Junk"))
    recipe.add(_SCRIPT, _RULE.format(junk=imapsieve.quoted(f"{prefix}Junk"), elsewhere=elsewhere))
    recipe.note(f"Then run: sievec {_SCRIPT} && doveadm reload")
    return guess + str(recipe)


def learn(config: Config, version: str | None) -> str:
    version, guess = _choose(version)
    return guess + keep_default_listener(config.server) + imapsieve.setup_text(config, version)


def recall(config: Config, version: str | None, by_imap: bool) -> str:
    version, guess = _choose(version)
    recipe = recall_access.master_login if by_imap else recall_access.doveadm
    return guess + recipe(config.recall, version)


def _choose(version: str | None) -> tuple[str, str]:
    """The version to write for, and a comment if it is a guess."""
    if version:
        return version, ""
    if found := re.match(r"(\d+)\.(\d+)", output_of("dovecot", "--version")):
        return "2.4" if (int(found[1]), int(found[2])) >= (2, 4) else "2.3", ""
    return "2.3", "# Dovecot is not installed here. For 2.4, ask again with --dovecot-version 2.4.\n"


def installed_prefix() -> str:
    """What the names of a user's own folders start with."""
    for settings in re.findall(r"(?ms)^namespace [^\n]*\{\n(.*?)^\}", output_of("doveconf", "-n")):
        if re.search(r"(?m)^  inbox = yes$", settings):
            prefix = re.search(r"(?m)^  prefix = (.*)", settings)
            return prefix[1].strip('"') if prefix else ""
    return ""
