"""A daemon with a console, and a plain HTTP client for it."""

import http.client
import json
import re
from typing import NamedTuple
from urllib.parse import urlencode

from mailguard.config import load_config
from mailguard.services import operators
from tests.support.actors import admin
from tests.support.command import mailguard
from tests.support.daemon import Daemon
from tests.support.network import free_port, wait_until
from tests.support.smtp import send


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)


class WebDaemon(Daemon):
    def __init__(self, folder, *options, **settings):
        self.http = free_port()
        self.url = f"http://127.0.0.1:{self.http}"
        super().__init__(folder, "--http", f"127.0.0.1:{self.http}", *options, **settings)

    def request(self, path, method="GET", body=None, source="127.0.0.1", **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.http, 60, (source, 0))
        try:
            connection.request(
                method, path, body, {name.replace("_", "-"): one for name, one in headers.items()}
            )
            answer = connection.getresponse()
            return Answer(answer.status, answer.headers, answer.read().decode())
        finally:
            connection.close()

    @property
    def secret(self):
        return (self.state_dir / "console-secret").read_text().strip()

    def api(self, path, method="GET", body=None, token=None, **headers):
        bearer = f"Bearer {token or self.secret}"
        return self.request(f"/api/v1{path}", method, body, Authorization=bearer, **headers)

    def administrator(self):
        """For calling services, such as `operators.add` and `operators.new_token`, on this daemon's state."""
        return admin(load_config(self.config_file, {"state_dir": str(self.state_dir)}))

    def run(self, *arguments, **options):
        return mailguard(*arguments, "--config", self.config_file, "--state-dir", self.state_dir, **options)

    def submit(self, path, cookie="", **fields):
        form = "application/x-www-form-urlencoded"
        return self.request(path, "POST", urlencode(fields), Cookie=cookie, Content_Type=form)

    def sign_in(self, operator=None):
        """The session's cookie and its CSRF token: by the secret, or as an operator who has been added."""
        if operator:
            link = operators.new_link(self.administrator(), operator, "")
            answer = self.submit("/sign-in/link", token=link.partition("=")[2])
        else:
            answer = self.submit("/sign-in", secret=self.secret)
        cookie = answer.headers["Set-Cookie"].partition(";")[0]
        return cookie, re.search(r'name="csrf" value="(.+?)"', self.request("/rules", Cookie=cookie).text)[1]

    def take(self, raw, **envelope):
        """Send a message, and give its id once it is in the history."""
        send(self.port, raw, **envelope)
        mail_id = re.findall(r"id=(\w+) via=", self.log)[-1]
        wait_until(lambda: self.api(f"/verdicts/{mail_id}").status == 200)
        return mail_id
