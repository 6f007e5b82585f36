"""`migrate rspamd`."""

import pytest
import yaml
from click.testing import CliRunner

from mailguard.cli import cli
from mailguard.core.errors import MailguardError
from tests.cli.dkim.test_import import PEM, write
from tests.support.dns import DnsServer
from tests.support.mail import sample
from tests.support.site import Site

FILES = {
    "local.d/multimap.conf": """
        FRIENDS { type = "from"; map = "$LOCAL_CONFDIR/friends.map"; action = "accept"; prefilter = true; }
        HOSTS { type = "ip"; map = ["192.0.2.0/24", "0.0.0.0/1", "127.0.0.1"]; action = "reject"; }
        BAD { type = "header"; header = "From"; filter = "email:domain"; map = "file://HERE/bad.map"; }
    """,
    "local.d/groups.conf": "symbols { BAD { weight = 20; } OWN { weight = 7; } HARD { weight = 9; } }",
    "friends.map": "# Friends\nAnn@friend.example # note\nboth.example\n*.wild.example\n",
    "bad.map": "bad.example\nboth.example\nhalf.example 0.5\ngmail.com\nbob@ignored.example\n",
    "modules.d/whitelist.conf": """whitelist { rules { WHITELIST_DMARC { score = -7.0; domains = [
        "https://maps.rspamd.com/a.zst", "$LOCAL_CONFDIR/dmarc.inc.local", "HERE/absent.inc.local"] } } }""",
    "dmarc.inc.local": "mild.example\nsure.example 3\nforged.example bl:1\n",
    "local.d/rbl.conf": """rbls {
        own { symbol = "OWN"; rbl = "bl.example"; checks = ["from"]; }
        weak { rbl = "weak.example"; checks = ["from"]; }
        good { rbl = "wl.example"; checks = ["from"]; is_whitelist = true; }
        links { rbl = "dbl.example"; urls = true; returncodes { HARD = "127.0.1.2"; SOFT = "127.0.1.3"; } }
    }""",
    "local.d/dkim_signing.conf": 'try_fallback = false; domain { example.org { path = "HERE/key"; } }',
    "key": PEM,
    "rspamd.local.lua": "",
}


def run(site, *arguments):
    arguments = [*map(str, arguments), f"--config={site.file}"]
    return CliRunner().invoke(cli, arguments, catch_exceptions=False).stdout


def test_it_shows_then_adds_once_and_its_settings_load(tmp_path):
    write(folder := tmp_path / "rspamd", FILES)
    with DnsServer({}) as server:
        site = Site(tmp_path, dns={"servers": [server.address]})
        run(site, "senders", "block", "kept.example")
        shown = run(site, "migrate", "rspamd", folder)
        assert len(run(site, "senders", "list").splitlines()) == 1
        assert "Senders added: 4. Keys added: 1." in run(site, "migrate", "rspamd", folder, "--apply")
        audit = run(site, "audit")
        assert "Senders added: 0. Keys added: 0." in run(site, "migrate", "rspamd", folder, "--apply")
        assert run(site, "audit") == audit and "bad.example" in audit and "_domainkey.example.org" in audit
        assert {" ".join(line.split()[:2]) for line in run(site, "senders", "list").splitlines()} == {
            *("allow ann@friend.example", "allow sure.example"),
            *("block 192.0.2.0/24", "block bad.example", "block kept.example"),
        }
        left = shown.partition("Not brought across")[2].partition("# Paste")[0]
        for name in (
            "both.",
            "*.wild.",
            "half.",
            "gmail.",
            "bob@",
            "forged.",
            "0.0.0.0/1",
            "127.0.0.1",
            "good",
        ):
            assert name in left
        assert "no Lua" in left and "Bayes" in left and "absent" not in left and "#   weak.example" in shown
        assert "#   dbl.example" in shown and "#   bl.example" not in shown
        settings = yaml.safe_load(shown[shown.index("# Paste") : shown.index("Nothing was changed")])
        assert settings == {
            "signing": {"domains": ["example.org"]},
            "checks": {"client_lists": ["bl.example"], "domain_lists": ["dbl.example=127.0.1.[2]"]},
            "rules": [{"name": "rspamd-whitelist-2.3", "sender": ["mild.example"], "lean": -2.3}],
        }
        site.configure(dns={"servers": [server.address]}, **settings)
        assert site.judge(sample("ham", 1), client="192.0.2.7").verdict == "spam"


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ("score = 14.9", "decides nothing"),
        ("score = -6", "decides nothing"),
        ('action = "greylist"; score = 20', "its action is greylist"),
        ('score = 20; require_symbols = "!R_SPF_ALLOW"', "depends on require_symbols"),
        ("score = 20; regexp = true", "regular expressions"),
        ('score = 20; map = "glob;/absent"', "wildcards"),
        ("score = 20; enabled = false", "turned off"),
        ('score = 20; type = "rcpt"', "matches by rcpt"),
        ('score = 20; filter = "email:user"', "matches email:user"),
        ('score = 20; map = "redis://secret"', "in Redis"),
        ('score = 20; map = "HERE/absent"', "No such file"),
    ],
)
def test_what_is_mild_conditional_or_out_of_reach_stays_behind(tmp_path, settings, reason):
    write(tmp_path, {"local.d/multimap.conf": f'R {{ type = "from"; map = ["a.example"]; {settings} }}'})
    shown = run(Site(tmp_path), "migrate", "rspamd", tmp_path, "--apply")
    assert reason in shown and "Senders added: 0." in shown and "secret" not in shown


def test_the_sites_own_entry_and_threshold_count(tmp_path):
    rule = 'R { type = "from"; map = ["a.example", "b.example 2", "c.example 2"]; score = 20 }'
    write(tmp_path, {"local.d/multimap.conf": rule, "override.d/actions.conf": "reject = 30;"})
    run(site := Site(tmp_path), "senders", "allow", "b.example")
    shown = run(site, "migrate", "rspamd", tmp_path, "--apply")
    assert "block  c.example" in shown and "opposite entry" in shown and "Senders added: 1." in shown


def test_another_folder_is_refused(tmp_path):
    with pytest.raises(MailguardError, match="expected rspamd's folder"):
        run(Site(tmp_path), "migrate", "rspamd", tmp_path)
