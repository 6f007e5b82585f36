"""Dovecot as a site runs it, with TLS and a rule that files spam, and a person at a mail client."""

import smtplib

from imapclient import IMAPClient

from tests.support.authority import issue
from tests.support.dovecot import PASSWORD, Dovecot
from tests.support.network import free_port, is_listening, wait_until

_CONFIG = """
ssl = yes
ssl_cert = <{folder}/server.pem
ssl_key = <{folder}/server.pem
auth_failure_delay = 0
service imap-login {{
  inet_listener imaps {{
    port = {imaps_port}
  }}
}}
service anvil {{
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
protocol lmtp {{
  mail_plugins = $mail_plugins sieve
}}
plugin {{
  sieve = file:~/sieve;active=~/.dovecot.sieve
  sieve_default = {folder}/file-spam.sieve
}}
namespace inbox {{
  inbox = yes
{mailboxes}
}}
"""
_MAILBOXES = {
    "Junk": r"\Junk",
    "Trash": r"\Trash",
    "Sent": r"\Sent",
    "Drafts": r"\Drafts",
    "Archive": r"\Archive",
    # No list of names has these three.
    "Attic": r"\Archive",
    "Rubbish": r"\Junk",
    "Shredder": r"\Trash",
}
_FILE_SPAM = 'require "fileinto"; if header :is "X-Spam-Flag" "YES" { fileinto "Junk"; }'


class MailServer(Dovecot):
    """IMAP with TLS is on `imaps_port`, and `ca_file` vouches for it."""

    def __init__(self, users):
        super().__init__(dict.fromkeys(users, ""))
        self.imaps_port, self.ca_file = free_port(), self.folder / "ca.pem"
        issue(self.folder, "IP:127.0.0.1")
        (self.folder / "file-spam.sieve").write_text(_FILE_SPAM)
        self.password_file = self.folder / "password"
        self.password_file.write_text(PASSWORD + "\n")
        mailboxes = "\n".join(
            f"mailbox {name} {{\n special_use = {use}\n auto = create\n}}" for name, use in _MAILBOXES.items()
        )
        self.config = _CONFIG.format(mailboxes=mailboxes, **vars(self))

    def __enter__(self):
        super().__enter__()
        # On a busy machine its log can say that it has started before these take connections.
        wait_until(lambda: is_listening(self.imap_port) and is_listening(self.lmtp_port), lambda: self.log)
        return self

    def source(self, kind, user):
        """The config's entry for this user's account."""
        if kind == "maildir":
            return {"maildir": str(self.maildir(user)), "user": user}
        return {
            "imap": f"127.0.0.1:{self.imaps_port}",
            "login": user,
            "password_file": str(self.password_file),
            "tls_ca": str(self.ca_file),
        }

    def deliver(self, user, raw):
        with smtplib.LMTP("127.0.0.1", self.lmtp_port, "client.example.org") as lmtp:
            lmtp.sendmail("sender@example.org", [user], raw)


class Person(IMAPClient):
    """A context manager. Each deed is done to the last message in a folder that is not marked as deleted."""

    def __init__(self, server, address):
        super().__init__("127.0.0.1", server.imap_port, ssl=False, timeout=30)
        self.address = address
        self.login(address, PASSWORD)

    def last_in(self, folder):
        self.select_folder(folder)
        self.noop()
        return self.search("UNDELETED")[-1]

    def moves(self, folder, target):
        self.move(self.last_in(folder), target)

    def copies(self, folder, target):
        self.copy(self.last_in(folder), target)

    def reads(self, folder):
        self.add_flags(self.last_in(folder), [r"\Seen"])

    def gives(self, folder, flag):
        self.add_flags(self.last_in(folder), [flag])

    def takes(self, folder, flag):
        self.remove_flags(self.last_in(folder), [flag])

    def marks_deleted(self, folder):
        self.add_flags(self.last_in(folder), [r"\Deleted"])

    def expunges(self, folder):
        self.marks_deleted(folder)
        self.expunge()
