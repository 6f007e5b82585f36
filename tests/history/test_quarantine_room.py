import subprocess

from tests.support.command import MAILGUARD
from tests.support.http import WebDaemon
from tests.support.mail import GTUBE, message
from tests.support.shared import program
from tests.support.smtp import send


def test_flood_of_spam_leaves_room_for_everything_else(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    small_disk = ("unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=24m none "$0" && exec "$@"', disk)
    # The history has a limit of its own, far above so small a disk.
    config = {"filter": {"quarantine_above": 0.99}, "history": {"enabled": False}}
    with WebDaemon(tmp_path, config=config, state_dir=disk / "state", wrapper=small_disk) as web:
        inside = [
            program("nsenter"),
            "--preserve-credentials",
            "-U",
            "-m",
            f"-t{web.process.pid}",
            *MAILGUARD,
        ]

        def run(*arguments, **options):
            command = [*inside, *arguments, "--config", web.config_file, "--state-dir", web.state_dir]
            return subprocess.run(command, capture_output=True, timeout=60, **options)

        held = 0
        for lines in (2000, 200, 20):
            spam = message(GTUBE + ("\n" + "-" * 998) * lines)
            while (reply := send(web.port, spam)).startswith("250"):
                assert (held := held + 1) < 100
            assert reply.startswith("451 4.3.0")
        assert send(web.port, message()).startswith("250")
        assert run("train", "--ham", "-", input=message()).returncode == 0
        assert len(run("quarantine", "list").stdout.splitlines()) == held > 10
        assert b"nearly full" in run("doctor", "--milter", f"unix:{tmp_path}/absent").stdout
