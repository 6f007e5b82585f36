import re
import subprocess

from tests.support.command import MAILGUARD
from tests.support.http import WebDaemon
from tests.support.mail import GTUBE, message
from tests.support.shared import program
from tests.support.sink import Sink
from tests.support.smtp import send


def test_flood_of_spam_leaves_room_for_everything_else(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    # The history has a limit of its own, far above so small a disk.
    config = {"filter": {"quarantine_above": 0.99}, "history": {"enabled": False}}
    with on_small_disk(tmp_path, disk, config=config) as web:

        def run(*arguments, **options):
            return inside(
                web,
                *MAILGUARD,
                *arguments,
                "--config",
                web.config_file,
                "--state-dir",
                web.state_dir,
                **options,
            )

        held = 0
        for lines in (2000, 200, 20):
            spam = message(GTUBE + ("\n" + "-" * 998) * lines)
            while (reply := send(web.port, spam)).startswith("250"):
                assert (held := held + 1) < 100
            assert reply.startswith("451 4.3.0")
        assert send(web.port, message()).startswith("250")
        assert run("train", "--ham", "-", input=message()).returncode == 0
        assert len(run("quarantine", "list").stdout.splitlines()) == held > 10
        absent = f"unix:{tmp_path}/absent"
        assert b"nearly full" in run("doctor", "--milter", absent, "--relay", absent).stdout


def test_a_partial_release_on_a_full_disk_gives_nobody_a_second_copy(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    config, both = {"filter": {"quarantine_above": 0.99}}, ["ann@example.test", "bob@example.test"]
    with Sink() as sink, on_small_disk(tmp_path, disk, config=config, relay=sink.port) as web:
        mail_id = re.search(r"id (\w+)", send(web.port, message(GTUBE), recipients=both))[1]
        secret = inside(web, "cat", web.state_dir / "console-secret").stdout.decode().strip()
        assert b"No space" in inside(web, "dd", "if=/dev/zero", f"of={disk}/filler", "bs=4k").stderr

        def release():
            path = f"/api/v1/quarantine/{mail_id}/release"
            return web.request(path, "POST", Authorization=f"Bearer {secret}").status

        sink.script = {"RCPT": lambda line: b"450 4.2.0 Later" if b"bob" in line else None}
        assert [release() for _ in range(3)] == [502] * 3
        sink.script = {}
        assert release() == 200
    assert [copy.rcpts for copy in sink.messages] == [[f"RCPT TO:<{one}>".encode()] for one in both]


def on_small_disk(folder, disk, **settings):
    small_disk = ("unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=24m none "$0" && exec "$@"', disk)
    return WebDaemon(folder, state_dir=disk / "state", wrapper=small_disk, **settings)


def inside(daemon, *command, **options):
    enter = [program("nsenter"), "--preserve-credentials", "-U", "-m", f"-t{daemon.process.pid}"]
    return subprocess.run([*enter, *command], capture_output=True, timeout=60, **options)
