import pytest

from tests.support.imap import MailServer

_USERS = [f"user{number}@example.test" for number in range(100)]


@pytest.fixture(scope="session")
def server():
    with MailServer(_USERS) as server:
        server.unused = iter(_USERS)
        yield server
