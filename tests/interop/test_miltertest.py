"""OpenDKIM's miltertest plays the mail server."""

import subprocess

import pytest

from tests.support.daemon import Daemon
from tests.support.mail import GTUBE
from tests.support.network import free_port
from tests.support.shared import program

PRELUDE = f"""
conn = assert(mt.connect(address))
function ok(problem) assert(problem == nil, problem) end
function begin(body)
  ok(mt.mailfrom(conn, "<sender@example.org>", "SIZE=100"))
  ok(mt.rcptto(conn, "<reader@example.test>"))
  assert(mt.getreply(conn) == SMFIR_CONTINUE)
  ok(mt.data(conn))
  ok(mt.header(conn, "X-Spam-Flag", "forged"))
  ok(mt.header(conn, "Subject", "gr\\252\\223e"))
  ok(mt.eoh(conn))
  ok(mt.bodystring(conn, body:sub(1, 3)))
  ok(mt.bodystring(conn, body:sub(4) .. "\\r\\n"))
end
gtube = "{GTUBE}"
ok(mt.conninfo(conn, "client.example.org", "192.0.2.7"))
ok(mt.helo(conn, "client.example.org"))
"""
TAGS = """
begin(gtube)
ok(mt.abort(conn))
begin("Hello")
ok(mt.eom(conn))
assert(mt.getreply(conn) == SMFIR_ACCEPT)
assert(mt.getheader(conn, "X-Mailguard", 0):find("untrained;"))
assert(mt.eom_check(conn, MT_HDRDELETE, "X-Spam-Flag"))
assert(not mt.eom_check(conn, MT_HDRINSERT, "X-Spam-Flag"))
begin(gtube)
ok(mt.eom(conn))
assert(mt.eom_check(conn, MT_HDRINSERT, "X-Spam-Flag", " YES"))
assert(mt.getreply(conn) == SMFIR_ACCEPT)
"""
HOLDS = "begin(gtube) ok(mt.eom(conn)) assert(mt.getreply(conn) == SMFIR_DISCARD)"
REJECTS = """
mt.macro(conn, SMFIC_MAIL, "{auth_authen}", "ann")
begin(gtube)
ok(mt.eom(conn))
assert(mt.getreply(conn) == SMFIR_ACCEPT and not mt.eom_check(conn, MT_HDRINSERT))
begin(gtube)
ok(mt.eom(conn))
assert(mt.getreply(conn) == SMFIR_REPLYCODE)
"""


@pytest.mark.parametrize(
    ("script", "config"),
    [(TAGS, ""), (HOLDS, "server: {milter_quarantine_spam: true}"), (REJECTS, "filter: {reject_above: 0.9}")],
    ids=["tags", "holds", "rejects"],
)
def test_script(tmp_path, script, config):
    port = free_port()
    command = [program("miltertest"), "-D", f"address=inet:{port}@127.0.0.1", "-s", tmp_path / "test.lua"]
    command[-1].write_text(PRELUDE + script + '\nmt.disconnect(conn) mt.echo("finished")\n')
    with Daemon(tmp_path, "--milter", f"127.0.0.1:{port}", smtp=False, config=config):
        done = subprocess.run(command, capture_output=True, timeout=60)
    assert (done.returncode, done.stdout) == (0, b"finished\n"), done.stderr
