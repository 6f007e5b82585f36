"""Dovecot rules that teach the daemon the moment somebody moves a message into or out of Junk."""

import shlex
from collections.abc import Iterable

from mailguard.config import Config
from mailguard.config.endpoint import Endpoint

CONFIG_FILE = "/etc/dovecot/conf.d/95-mailguard-learn.conf"
SCRIPT_DIR = "/etc/dovecot/mailguard"
_USUAL_SPAMD = Endpoint("127.0.0.1:10783")
_SPAMC_MAX_BYTES = 256 * 1024 * 1024

_DOVECOT_2_3 = f"""\
protocol imap {{
  mail_plugins = $mail_plugins imap_sieve
}}
plugin {{
  sieve_plugins = sieve_imapsieve sieve_extprograms
  sieve_global_extensions = +vnd.dovecot.pipe
  sieve_pipe_bin_dir = {SCRIPT_DIR}
  imapsieve_mailbox1_name = *
  imapsieve_mailbox1_causes = COPY
  imapsieve_mailbox1_before = file:{SCRIPT_DIR}/learn.sieve
}}
"""
_DOVECOT_2_4 = f"""\
protocol imap {{
  mail_plugins {{
    imap_sieve = yes
  }}
}}
sieve_plugins {{
  sieve_imapsieve = yes
  sieve_extprograms = yes
}}
sieve_global_extensions {{
  vnd.dovecot.pipe = yes
}}
sieve_pipe_bin_dir = {SCRIPT_DIR}
sieve_script mailguard-learn {{
  type = before
  cause = copy
  path = {SCRIPT_DIR}/learn.sieve
}}
"""
_DOVECOT = {"2.3": _DOVECOT_2_3, "2.4": _DOVECOT_2_4}

_SIEVE = """\
require ["copy", "environment", "imapsieve", "variables", "vnd.dovecot.imapsieve", "vnd.dovecot.pipe"];

if environment :matches "imap.user" "*" {{ set "user" "${{1}}"; }}
if environment :matches "vnd.dovecot.mailbox-from" ["INBOX.*", "INBOX/*", "*"] {{ set "from" "${{1}}"; }}
if environment :matches "vnd.dovecot.mailbox-to" ["INBOX.*", "INBOX/*", "*"] {{ set "to" "${{1}}"; }}
if string :matches "${{to}}" ["*/*", "*.*", "*"] {{ set "top" "${{1}}"; set "rest" "${{2}}"; }}

if string :is "${{to}}" {junk} {{
  pipe :copy "learn" ["spam", "${{user}}"];
  stop;
}}
# Deleting spam teaches nothing, and nor does sorting it within Junk.
if string :is ["${{to}}", "${{top}}", "${{rest}}"] {ignored} {{ stop; }}
if allof (string :is "${{from}}" {junk}, string :matches "${{to}}" {ham}) {{
  pipe :copy "learn" ["ham", "${{user}}"];
}}
"""

_LEARN = """\
#!/bin/sh
PATH=/usr/bin:/usr/local/bin
case "$2" in {people}) exec {spamc} -L "$1" -u "$2" ;; esac
# Such a login would teach the whole site.
echo "$2 is not an address; add it to mailguard's people.aliases and run setup again" >&2
exit 1
"""


def setup_files(config: Config, version: str) -> dict[str, str]:
    """The text of each file, by its path."""
    spamd = config.server.spamd or _USUAL_SPAMD
    address = ["-U", spamd.path] if spamd.path else ["-d", spamd.host, "-p", str(spamd.port)]
    # The mail client waits for this, so a daemon that is down must not hold it up.
    patience = ["--connect-retries", "1", "-n", "2", "-t", "8"]
    size = min(config.limits.message_bytes, _SPAMC_MAX_BYTES)
    spamc = shlex.join(["spamc", *address, *patience, "-s", str(size), "-x", "-l"])
    junk, ignored = config.following.junk_folders, config.following.ignored_folders
    ham = ("INBOX", *config.following.ham_folders)
    logins = sorted(shlex.quote(alias) for alias in config.people.aliases if "@" not in alias)
    return {
        CONFIG_FILE: _DOVECOT[version],
        f"{SCRIPT_DIR}/learn.sieve": _SIEVE.format(
            junk=_string_list(junk), ignored=_string_list((*ignored, *junk)), ham=_string_list(ham)
        ),
        f"{SCRIPT_DIR}/learn": _LEARN.format(spamc=spamc, people="|".join(["*@*", *logins])),
    }


def setup_text(config: Config, version: str) -> str:
    """The files and what to do with them, for an administrator to paste."""
    lines = [
        f"# Learn from moves into and out of Junk. This needs Dovecot {version}, its Sieve plugin, and spamc."
    ]
    if not config.server.spamd:
        lines.append(f"# In mailguard's config, set server.spamd: {_USUAL_SPAMD}")
    elif config.server.spamd.path:
        lines.append("# Dovecot's mail user must be able to write to the socket: see server.socket_owner.")
    if not config.server.spamd_allow_tell:
        lines.append("# In mailguard's config, set server.spamd_allow_tell: true")
    for path, text in setup_files(config, version).items():
        lines += ["", f"# ---- {path}", text.rstrip()]
    finish = f"chmod 755 {SCRIPT_DIR}/learn && sievec {SCRIPT_DIR}/learn.sieve && doveadm reload"
    return "\n".join([*lines, "", "# ---- Then run:", f"# {finish}", ""])


def quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _string_list(texts: Iterable[str]) -> str:
    lines = [""]
    for text in texts:
        item = f"{quoted(text)}, "
        if len(lines[-1]) + len(item) > 90:
            lines.append("")
        lines[-1] += item
    # Sieve has no empty list, and no folder has an empty name.
    return "[\n  " + ("\n  ".join(line.rstrip() for line in lines).removesuffix(",") or '""') + "\n]"
