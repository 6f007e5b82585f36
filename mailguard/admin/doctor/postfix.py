"""Wiring of this host's Postfix that makes a DKIM milter sign the wrong mail."""

import os
import shutil
import subprocess
from collections import ChainMap, defaultdict
from collections.abc import Iterator, Mapping

from mailguard.admin.doctor.finding import Finding
from mailguard.config import Config
from mailguard.delivery.xclient import INVITATION

_SETTINGS = (
    "receive_override_options",
    "smtpd_banner",
    "smtpd_milters",
    "smtpd_proxy_filter",
    "smtpd_sasl_auth_enable",
)


def check_way_back(config: Config) -> Iterator[Finding]:
    relay = config.server.relay
    if config.server.maildir or relay.lmtp or relay.path or not relay.is_local:
        return
    servers = _smtp_servers()
    way_back = next((one for name, one in servers.items() if name.split(":")[-1] == str(relay.port)), None)
    if not way_back or not way_back["smtpd_milters"] or "no_milters" in way_back["receive_override_options"]:
        return
    if INVITATION not in way_back["smtpd_banner"]:
        yield Finding(
            "postfix",
            f"the milters on {relay} take all mail for local, so OpenDKIM would sign a stranger's forgery",
            "replace mailguard's lines in main.cf and master.cf with what `mailguard setup postfix` prints",
        )
    elif with_logins := [
        name
        for name, settings in servers.items()
        if settings["smtpd_proxy_filter"] and settings["smtpd_sasl_auth_enable"].lower() == "yes"
    ]:
        yield Finding(
            "postfix",
            f"logins on {', '.join(with_logins)} do not survive the filter, so that mail is not signed",
            "set smtpd_proxy_filter for port 25 alone, and offer logins only on the submission ports",
        )
    else:
        yield Finding("postfix", f"the milters on {relay} are told each message's true client")


def _smtp_servers() -> dict[str, Mapping[str, str]]:
    """The settings of each smtpd in master.cf, by its name there. Empty where there is no Postfix."""
    main = _postconf(*_SETTINGS)
    if not main:
        return {}
    options: dict[str, dict[str, str]] = defaultdict(dict)
    for key, value in _postconf("-P").items():
        service, _, name = key.rpartition("/")
        options[service][name] = value
    return {
        key.rsplit("/", 2)[0]: ChainMap(options[key.removesuffix("/command")], main)
        for key, command in _postconf("-F", "*/*/command").items()
        if command.split()[0] == "smtpd"
    }


def _postconf(*arguments: str) -> dict[str, str]:
    program = shutil.which("postconf", path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/usr/local/sbin")
    if not program:
        return {}
    done = subprocess.run([program, "-x", *arguments], capture_output=True, text=True, errors="replace")
    lines = [line.partition(" =") for line in done.stdout.splitlines()]
    return {name: value.strip() for name, _, value in lines}
