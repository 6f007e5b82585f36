"""`dkim import`, with keys from opendkim-genkey and in the forms that rspamadm writes."""

import base64
import json
import re
import subprocess

import pytest
from click.testing import CliRunner
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from mailguard.authentication.signing.key_forms import pack, record_of
from mailguard.authentication.signing.keyring import Keyring
from mailguard.cli import cli
from mailguard.cli.dkim.importing import import_keys
from mailguard.cli.dkim.opendkim import opendkim_keys
from mailguard.cli.dkim.rspamd import rspamd_keys
from mailguard.core.errors import MailguardError
from mailguard.store.dkim_keys.table import known_keys
from tests.support.command import mailguard
from tests.support.dns import DnsServer, txt
from tests.support.shared import program
from tests.support.site import Site
from tests.support.site_keys import private_key

RSA, ED25519 = private_key("rsa"), private_key("ed25519")
PEM = RSA.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
SEED = base64.b64encode(ED25519.private_bytes_raw())
SEED_AND_PUBLIC = base64.b64encode(ED25519.private_bytes_raw() + ED25519.public_key().public_bytes_raw())
INLINE = base64.b64encode(pack(RSA)).decode()


def write(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        is_text = isinstance(content, str)
        path.write_bytes(content.replace("HERE", str(folder)).encode() if is_text else content)


def names(found):
    assert found.problems == []
    assert {record_of(key.private.public_key()) for key in found.keys} <= {
        record_of(key.public_key()) for key in (RSA, ED25519)
    }
    return sorted({f"{key.selector} {key.domain} {key.key_type}" for key in found.keys})


def test_a_key_from_opendkim_genkey_is_in_use_at_once_under_its_old_record(tmp_path):
    subprocess.run(
        [program("opendkim-genkey"), "-b1024", "-dexample.org", "-smail", "-D", tmp_path], check=True
    )
    record = "".join(re.findall(r'"(.*?)"', (tmp_path / "mail.txt").read_text()))
    write(
        tmp_path,
        {
            "opendkim.conf": "Syslog yes\nKeyTable\tHERE/keys # note\nSigningTable refile:HERE/signing\n",
            "keys": "mail._domainkey.example.org example.org:mail:HERE/mail.private\n",
            "signing": "*@example.org mail._domainkey.example.org\n",
        },
    )
    with DnsServer({"mail._domainkey.example.org": txt(record)}) as server:
        site = Site(tmp_path, dns={"servers": [server.address]})
        for _ in range(2):
            arguments = ["dkim", "import", "--opendkim", f"{tmp_path}/opendkim.conf", f"--config={site.file}"]
            done = CliRunner().invoke(cli, arguments, catch_exceptions=False)
            assert "In use" in done.stdout
            assert "add example.org to signing.domains" in done.stderr
    assert [key.selector for key in Keyring(site.config).in_use("example.org")] == ["mail"]
    [line] = mailguard("dkim", "records", "--json", "--config", site.file).stdout.splitlines()
    assert json.loads(line)["value"].partition("p=")[2] == record.partition("p=")[2]


TABLES = "KeyTable file:HERE/keys\nSigningTable refile:HERE/signing"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"conf": "Domain a.example, B.example\nSelector s\nKeyFile HERE/k"},
            "s a.example rsa,s b.example rsa",
        ),
        ({"conf": "Include HERE/more\ndomain *", "more": "selector s\nkeyfile HERE/k"}, "s own.example rsa"),
        (
            {"conf": f"one a.example:s:{INLINE}\ntwo a.example:e:HERE/e"},
            "e a.example ed25519,s a.example rsa",
        ),
        (
            {
                "conf": TABLES,
                "keys": "new a.example:s:./k\nold a.example:x:/gone",
                "signing": "a.example new",
            },
            "s a.example rsa",
        ),
        (
            {"conf": TABLES, "keys": "any %:s:HERE/%/k", "signing": "* any", "b.example/k": PEM},
            "s b.example rsa",
        ),
        ({"conf": TABLES, "keys": "any %:s:HERE/k", "signing": "*@c.example any:@%"}, "s c.example rsa"),
        ({"conf": TABLES, "keys": "any %:s:HERE/k", "signing": "*@* any"}, "s own.example rsa"),
        ({"conf": TABLES, "keys": "a.example a.example:s:HERE/k", "signing": "* %"}, "s a.example rsa"),
    ],
)
def test_opendkims_settings(tmp_path, files, expected):
    write(tmp_path, {"k": PEM, "e": pack(ED25519), **files})
    assert names(opendkim_keys(tmp_path / "conf", ["own.example"])) == expected.split(",")


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ('path = "HERE/$domain.$selector.key";', "dkim a.example rsa"),
        (
            'path = "HERE/$domain.$selector.key"; selector_map = "$LOCAL_CONFDIR/selectors"; # note',
            "2026 b.example ed25519,dkim a.example rsa",
        ),
        (
            "/* two\nkeys */ domain {\n c.example {\n selectors [\n { path: 'HERE/seed'; selector: e },\n"
            '{ path: "HERE/a.example.dkim.key", selector: "r" }\n ]\n }\n}',
            "e c.example ed25519,r c.example rsa",
        ),
        (
            'dkim_signing { domain "c.example" { path = HERE/seed\n}'
            'domain { d.example { path = "HERE/seed" }}}',
            "dkim c.example ed25519,dkim d.example ed25519",
        ),
        ('.include(try=true) "${CONFDIR}/more.inc"\nselector = mail', "mail own.example ed25519"),
        ('try_fallback = false; path = "HERE/seed"; selector_map = ["b.example s"]', "s b.example ed25519"),
        (
            'signing_table = ["*@a.example k"]; key_table = ["k a.example:HERE/a.example.dkim.key"]',
            "dkim a.example rsa",
        ),
    ],
)
def test_rspamds_settings(tmp_path, settings, expected):
    keys = {"a.example.dkim.key": PEM, "b.example.2026.key": SEED_AND_PUBLIC, "seed": SEED + b"\n"}
    others = {"selectors": "# by domain\nb.example 2026\n", "more.inc": 'path = "HERE/seed"'}
    write(tmp_path, {"local.d/dkim_signing.conf": settings, **keys, **others})
    for path in (tmp_path, tmp_path / "local.d/dkim_signing.conf"):
        assert names(rspamd_keys(path, ["own.example"])) == expected.split(",")


@pytest.mark.parametrize(
    "settings",
    ["domain {", 'a = "b', "domain = 3", "a [ b", "use_redis = true", "selector_map {}", "{" * 5000],
)
def test_settings_that_cannot_be_followed_are_an_error(tmp_path, settings):
    write(tmp_path, {"conf": settings})
    with pytest.raises(MailguardError):
        rspamd_keys(tmp_path / "conf")


def test_bad_keys_are_named_without_being_quoted_and_the_good_ones_are_taken(tmp_path):
    lines = [
        f"1 a.example:cut:{INLINE[:-9]}",
        f"2 a.example:slash:/{INLINE[:200]}",
        f"3 a.example:{INLINE}:x",
    ]
    lines += ["4 a.example:gone:/no/file", "5 a.example:good:HERE/k", "6 a.example:second:HERE/k"]
    write(tmp_path, {"keys": "\n".join(lines), "k": PEM, "e": SEED})
    site = Site(tmp_path)
    arguments = ("dkim", "import", "--config", site.file)
    said = mailguard(*arguments, "--opendkim", tmp_path / "keys", succeed=False).stderr.decode()
    assert all(word in said for word in ("cut of", "slash of", "/no/file", "second._domainkey"))
    assert not any(INLINE[at : at + 20] in said for at in range(0, len(INLINE) - 20, 10))
    before = known_keys(site.config)
    assert [key.selector for key in before] == ["good"]

    write(tmp_path, {"keys": "k a.example:good:HERE/e"})
    assert "another key" in import_keys(site.config, opendkim_keys(tmp_path / "keys")).problems[0]
    assert known_keys(site.config) == before
    mailguard(*arguments, "--key", tmp_path / "e", "--domain", "a.example", "--selector", "E")
    assert [key.selector for key in known_keys(site.config)] == ["good", "e"]
