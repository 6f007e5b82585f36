"""What dkimpy and the real OpenDKIM make of signed mail. Both are given the keys, and ask no DNS."""

import re
import subprocess

import dkim

from tests.support.shared import program


def _dnsfunc(records):
    return lambda name, timeout=None: records.get(name.decode().rstrip("."), "").encode()


def signed_by(raw, records):
    """The domain of each signature, from the top. Fails unless dkimpy verifies them all."""
    fields = re.findall(rb"(?ims)^DKIM-Signature:.*?\sd=([^;]+);", raw.partition(b"\r\n\r\n")[0])
    for place in range(len(fields)):
        assert dkim.DKIM(raw).verify(place, _dnsfunc(records)), raw[:3000]
    return [domain.decode() for domain in fields]


def verifies(raw, records):
    return dkim.verify(raw, dnsfunc=_dnsfunc(records))


def seals(raw, records):
    """The chain's result and its length."""
    result, sets, _ = dkim.arc_verify(raw, dnsfunc=_dnsfunc(records))
    return result.decode(), len(sets)


def passed_by_opendkim(folder, records, messages):
    """For each message, whether its topmost signature passes."""
    (folder / "keys").write_text("".join(f"{name} {value}\n" for name, value in records.items()))
    (folder / "conf").write_text(f"TestPublicKeys {folder}/keys\nSyslog no\nMode v\n")
    for number, message in enumerate(messages):
        (folder / str(number)).write_bytes(message)
    command = [program("opendkim"), "-x", "conf", "-t", ",".join(map(str, range(len(messages))))]
    output = subprocess.run(command, cwd=folder, capture_output=True).stdout
    passed = set(map(int, re.findall(rb"(?m)^opendkim: (\d+): verification .* succeeded$", output)))
    return [number in passed for number in range(len(messages))]
