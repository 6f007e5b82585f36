"""A private Dovecot on loopback, with LMTP and IMAP."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.network import free_port, is_listening, wait_until
from tests.support.shared import need_root, program

PASSWORD = "secret"
_CONFIG = """
base_dir = {folder}/run
state_dir = {folder}/state
log_path = {folder}/log
protocols = lmtp imap
listen = 127.0.0.1
hostname = imap.example.test
postmaster_address = postmaster@example.test
sendmail_path = /bin/false
ssl = no
disable_plaintext_auth = no
mail_location = maildir:~/Maildir
mail_fsync = never
passdb {{
  driver = passwd-file
  args = {folder}/users
}}
userdb {{
  driver = passwd-file
  args = {folder}/users
}}
service lmtp {{
  inet_listener lmtp {{
    port = {lmtp_port}
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {imap_port}
  }}
}}
service anvil {{
  chroot =
}}
"""


class Dovecot:
    """A context manager. LMTP is on `lmtp_port` and the socket `lmtp_socket`, IMAP on `imap_port`.

    `users` maps each address to its extra passwd-file fields. `config` is added to dovecot.conf, and may be
    set until it is entered.
    """

    def __init__(self, users, config=""):
        need_root("to start Dovecot")
        self.dovecot = program("dovecot")
        self.users, self.config = users, config
        self.lmtp_port, self.imap_port = free_port(), free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="dovecot-"))
        self.folder.chmod(0o755)
        self.config_file = self.folder / "dovecot.conf"
        self.lmtp_socket = self.folder / "run/lmtp"

    def __enter__(self):
        (self.folder / "home").mkdir()
        shutil.chown(self.folder / "home", "nobody", "nogroup")
        (self.folder / "users").write_text(
            "".join(
                f"{user}:{{PLAIN}}{PASSWORD}:nobody:nogroup::{self.maildir(user).parent}::{extra}\n"
                for user, extra in self.users.items()
            )
        )
        self.config_file.write_text(_CONFIG.format(**vars(self)) + self.config + "\n")
        self.process = subprocess.Popen([self.dovecot, "-F", "-c", self.config_file])
        wait_until(lambda: is_listening(self.lmtp_port) or self.process.poll() is not None, lambda: self.log)
        assert self.process.poll() is None, self.log
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(30)
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def log(self):
        path = self.folder / "log"
        return path.read_text(errors="replace") if path.exists() else ""

    def maildir(self, user):
        return self.folder / "home" / user / "Maildir"

    def messages(self, user, folder=""):
        """The files in the user's inbox, or in a folder such as ".Junk", oldest first."""
        files = [path for part in ("new", "cur") for path in (self.maildir(user) / folder / part).glob("*")]
        return [path.read_bytes() for path in sorted(files, key=lambda path: path.stat().st_mtime_ns)]
