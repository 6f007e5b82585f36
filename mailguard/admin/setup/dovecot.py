"""Dovecot files what mailguard has flagged, and reports what its users move."""

from mailguard.admin.setup import imapsieve
from mailguard.admin.setup.recipe import Recipe, keep_default_listener
from mailguard.config import Config

_SCRIPT = f"{imapsieve.SCRIPT_DIR}/junk.sieve"
_SETTINGS = f"""\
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
"""
_RULE = """\
require ["fileinto", "mailbox"];

if header :is "X-Spam-Flag" "YES" {
  fileinto :create "Junk";
  stop;
}
"""


def sieve(_config: Config) -> str:
    recipe = Recipe("File spam into each user's Junk folder. This needs Dovecot 2.3 and its Sieve plugin.")
    recipe.add("/etc/dovecot/conf.d/95-mailguard.conf", _SETTINGS)
    recipe.add(_SCRIPT, _RULE)
    recipe.note(f"Then run: sievec {_SCRIPT} && doveadm reload")
    return str(recipe)


def learn(config: Config) -> str:
    return keep_default_listener(config.server) + imapsieve.setup_text(config)
