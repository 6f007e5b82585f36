"""OpenDKIM signs real mail, and both it and mailguard judge that mail and changed copies of it."""

import re
import subprocess

import pytest

from tests.support.published_keys import PublishedKeys
from tests.support.shared import program, read_index
from tests.support.signing import FORMS, Signer

pytestmark = pytest.mark.slow

SAMPLE_SIZE = 25
CHANGES = {
    "none": lambda raw: raw,
    "line added": lambda raw: raw + b"Please pay.\r\n",
    "blank lines added": lambda raw: raw + b"\r\n\r\n",
    "space in the body": lambda raw: raw[:-2] + b" \t\r\n",
    "subject changed": lambda raw: raw.replace(b"\nSubject: ", b"\nSubject: [list] ", 1),
    "subject refolded": lambda raw: raw.replace(b"\nSubject: ", b"\nSUBJECT: \r\n\t", 1),
    "field added": lambda raw: b"Received: by relay.example\r\n" + raw,
    "tag changed": lambda raw: raw.replace(b"t=1", b"t=01", 1),
}


def opendkim(folder, signer, settings, messages, *options):
    """Its output in test mode. With TestPublicKeys it reads keys from a file, and asks no resolver."""
    (folder / "keys").write_text(f"{signer.name} {signer.record}\n")
    (folder / "conf").write_text(f"TestPublicKeys {folder}/keys\nSyslog no\n{settings}")
    for number, message in enumerate(messages):
        (folder / str(number)).write_bytes(message)
    files = ",".join(map(str, range(len(messages))))
    command = [program("opendkim"), "-x", "conf", "-t", files, *options]
    return subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout


def signed_by_opendkim(folder, signer, form, messages):
    (folder / "key.pem").write_bytes(signer.pem)
    settings = f"""
        Mode s
        KeyTable csl:key={signer.domain}:{signer.selector}:{folder}/key.pem
        SigningTable csl:*=key
        SignatureAlgorithm {signer.key_type}-sha256
        Canonicalization {form}
        OversignHeaders From
        RequireSafeKeys no
    """
    output = opendkim(folder, signer, re.sub(r"(?m)^ +", "", settings), messages, "-vvv")
    values = re.findall(rb"hname='DKIM-Signature' hvalue='([^']*)'", output)
    if signer.key_type == "ed25519" and form.startswith("simple"):
        # OpenDKIM 2.11 folds the line before b= after it has signed it, and then fails its own signature.
        values = [re.sub(rb";\s+b=", b"; b=", value) for value in values]
    return [
        b"DKIM-Signature: " + re.sub(rb"\r?\n", b"\r\n", value) + b"\r\n" + message
        for value, message in zip(values, messages, strict=True)
    ]


def passed_by_opendkim(folder, signer, messages):
    output = opendkim(folder, signer, "Mode v\n", messages)
    passed = set(map(int, re.findall(rb"(?m)^opendkim: (\d+): verification .* succeeded$", output)))
    return [number in passed for number in range(len(messages))]


def as_sent(path):
    raw = re.sub(rb"\AFrom .*\n", b"", path.read_bytes())
    return b"".join(line + b"\r\n" for line in raw.splitlines())


def suits_test_mode(raw):
    """Plain enough for OpenDKIM's test mode: short lines, one space after each colon, and a simple From."""
    header = raw.partition(b"\r\n\r\n")[0]
    return (
        max(map(len, raw.splitlines())) < 998
        and all(re.match(rb"[!-9;-~]+: [!-~][\t -~]*$|[ \t][\t -~]*$", line) for line in header.splitlines())
        and re.search(rb"(?m)^From: ([\w \".]*<)?[\w.-]+@[\w-]+(\.[\w-]+)+>?\r$", header)
    )


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("key_type", ["rsa", "ed25519"])
def test_verdicts_agree(corpus, tmp_path, key_type, form):
    signer = Signer("example.org", key_type, key_type)
    index = read_index(corpus("spamassassin"))
    sample = index[FORMS.index(form) + 4 * (key_type == "rsa") :: len(index) // SAMPLE_SIZE]
    messages = [raw for _, path in sample if suits_test_mode(raw := as_sent(path))]
    assert len(messages) > SAMPLE_SIZE / 2
    signed, keys = signed_by_opendkim(tmp_path, signer, form, messages), PublishedKeys(signer)

    ours = {}
    for name, change in CHANGES.items():
        copies = list(map(change, signed))
        ours[name] = [keys.dkim(raw).result == "pass" for raw in copies]
        assert ours[name] == passed_by_opendkim(tmp_path, signer, copies), name
    assert all(ours["none"])
    assert not any(ours["line added"])
    assert all(keys.dkim(raw.replace(b"\r\n", b"\n")).result == "pass" for raw in signed)
