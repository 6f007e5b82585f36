"""The access to Dovecot that `campaigns recall` needs, with a password that is made on the spot."""

import shlex
from pathlib import Path

from mailguard.cli.setup.imapsieve import SCRIPT_DIR
from mailguard.cli.setup.recipe import Recipe
from mailguard.config.endpoint import Endpoint
from mailguard.config.recall import RecallSettings
from mailguard.records.recall.doveadm import COMMANDS

_CONFIG_FILE = "/etc/dovecot/conf.d/95-mailguard-recall.conf"
_USUAL_PASSWORD_FILE = Path("/etc/mailguard/recall.password")
_MASTER_FILE = f"{SCRIPT_DIR}/recall.passwd"
_USUAL_IMAP = Endpoint("127.0.0.1:143")
# Dovecot tells settings apart by the local address, so one of our own leaves any other use of doveadm alone.
_USUAL_DOVEADM = Endpoint("127.0.0.77:10028")

_DOVEADM = """\
service doveadm {{
  inet_listener mailguard-recall {{
    {listen} = {server.host}
    port = {server.port}
{ssl}  }}
}}
local {server.host} {{
  doveadm_password = <{password_file}
  doveadm_allowed_commands = {commands}
}}
"""
_MASTER = {
    "2.3": f"passdb {{\n  driver = passwd-file\n  master = yes\n  args = {_MASTER_FILE}\n}}\n",
    "2.4": f"passdb mailguard-recall {{\n  driver = passwd-file\n  master = yes\n"
    f"  passwd_file_path = {_MASTER_FILE}\n}}\n",
}


def doveadm(settings: RecallSettings, version: str) -> str:
    server = settings.doveadm or _USUAL_DOVEADM
    recipe = _start(settings, "doveadm", server, f"Dovecot {version}'s doveadm, which will refuse to expunge")
    lines = _DOVEADM.format(
        listen="address" if version == "2.3" else "listen",
        server=server,
        ssl="    ssl = yes\n" if settings.doveadm and settings.encryption != "none" else "",
        password_file=_password_file(settings),
        # Dovecot 2.4 splits a list at spaces too.
        commands=",".join(f'"{name}"' if " " in name and version != "2.3" else name for name in COMMANDS),
    )
    recipe.add(_CONFIG_FILE, lines)
    return _finish(recipe, settings)


def master_login(settings: RecallSettings, version: str) -> str:
    server = settings.imap or _USUAL_IMAP
    recipe = _start(settings, "imap", server, f"a master login of Dovecot {version}")
    recipe.add(_CONFIG_FILE, _MASTER[version])
    digest = f"$(tr -d '\\n' < {shlex.quote(str(_password_file(settings)))} | sha256sum | cut -c1-64)"
    networks = "::::::allow_nets=127.0.0.0/8,::1/128" if server.is_local else ""
    entry = f'{shlex.quote(settings.login)}":{{SHA256.HEX}}{digest}{networks}"'
    return _finish(recipe, settings, f"mkdir -p {SCRIPT_DIR}", f"echo {entry} > {_MASTER_FILE}")


def _password_file(settings: RecallSettings) -> Path:
    return settings.password_file or _USUAL_PASSWORD_FILE


def _start(settings: RecallSettings, key: str, server: Endpoint, way: str) -> Recipe:
    recipe = Recipe(f"Let mailguard move delivered spam to Junk, through {way}.")
    if not getattr(settings, key):
        lines = f"recall:\n  {key}: {server}\n  password_file: {_password_file(settings)}\n"
        recipe.add("mailguard.yaml (then reload mailguard)", lines)
    if not server.is_local:
        recipe.note("The rest is for Dovecot's host. Copy the password file from there to mailguard's.")
    return recipe


def _finish(recipe: Recipe, settings: RecallSettings, *commands: str) -> str:
    file = shlex.quote(str(_password_file(settings)))
    make_password = f"[ -s {file} ] || (umask 077; head -c 24 /dev/urandom | base64 | tr -d '\\n' > {file})"
    owner = [f"chown mailguard {file}"] if not settings.server or settings.server.is_local else []
    recipe.add("Run as root", "\n".join((make_password, *owner, *commands, "doveadm reload\n")))
    return str(recipe)
