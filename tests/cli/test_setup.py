"""What `setup` chooses and refuses. Its lines meet the real servers in tests/interop."""

import pytest

from tests.support.command import mailguard
from tests.support.recipes import printed


@pytest.mark.parametrize(
    ("options", "line"),
    [
        (["--milter", "[::1]:9"], "{ inet:[::1]:9, "),
        (["--milter", "unix:/var/spool/postfix/guard/milter"], "{ unix:guard/milter, "),
        (["--listen", "localhost:9"], "smtpd_proxy_filter=inet:127.0.0.1:9\n"),
        (["--lmtp", "unix:/run/l", "--relay", "lmtp:127.0.0.1:24"], "transport = mailguard:unix:/run/l\n"),
        (["--mode", "after-queue"], "content_filter = mailguard:[127.0.0.1]:10025\n"),
    ],
)
def test_lines_follow_the_listeners(options, line):
    assert line in "".join(printed("postfix", *options).values())


def test_missing_listener_is_part_of_the_recipe(tmp_path):
    setting, *rest = printed("postfix").values()
    (config := tmp_path / "config").write_text(setting)
    assert list(printed("postfix", "--config", config).values()) == rest


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--mode", "after-queue", "--listen", "unix:/run/s"], "cannot use a Unix socket"),
        (["--mode", "after-queue", "--maildir", "mail"], "server.maildir"),
        (["--mode", "before-queue", "--relay", "192.0.2.1:10026"], "loopback port"),
        (["--mode", "before-queue", "--relay", "127.0.0.1:25"], "a port of its own"),
        (["--mode", "after-queue", "--listen", "0.0.0.0:10025"], "add 127.0.0.1 to server.trusted_networks"),
        (["--mode", "lmtp"], "LMTP next hop"),
    ],
)
def test_recipe_that_could_not_work_is_refused(options, cause):
    done = mailguard("setup", "postfix", *options, succeed=False)
    assert cause in done.stderr.decode() and not done.stdout


def test_learning_rules_name_our_listener():
    lines = printed("dovecot", "--mode", "learn", "--spamd", "127.0.0.1:9")
    assert "-d 127.0.0.1 -p 9 " in lines["/etc/dovecot/mailguard/learn"]


@pytest.mark.parametrize("other", ["--lmtp", "--milter", "--spamd", "--http"])
def test_smtp_must_be_named_beside_any_other_listener(other):
    setting, *_ = printed("postfix", "--mode", "before-queue", other, "127.0.0.1:9").values()
    assert "listen: 127.0.0.1:10025" in setting


@pytest.mark.parametrize("recipe", [["postfix"], ["exim"], ["dovecot", "--mode", "learn"]])
def test_first_named_listener_comes_with_word_of_the_default_one(recipe):
    assert b"set server.listen" in mailguard("setup", *recipe).stdout
    assert b"set server.listen" not in mailguard("setup", *recipe, "--listen", "127.0.0.1:9").stdout
