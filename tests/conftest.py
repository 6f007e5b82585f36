import os
import tarfile

import pytest
from filelock import FileLock
from hypothesis import settings

from tests.support.dns import EmptyServer
from tests.support.shared import shared_path

pytest_plugins = ["tests.support.stores"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=200)
settings.load_profile("seeded")

SLOW_FIXTURES = {"corpus", "postgres"}
SLOW_PATHS = (
    # These start other programs.
    "tests/message/attachments/",
    "tests/interop/",
    "tests/soak/",
    # These start a daemon or a command for nearly every case, or wait for time limits.
    "tests/cli/",
    "tests/filter/checks/",
    "tests/server/daemon/",
    "tests/cli/evaluation/test_command.py",
    "tests/cli/evaluation/test_same_as_the_product.py",
    "tests/filter/faults/",
    "tests/learning/following/test_maildirs.py",
    "tests/server/frontends/",
    "tests/records/history/test_history.py",
    "tests/records/history/test_on_postgres.py",
    "tests/filter/test_people.py",
    "tests/records/quarantine/test_daemon.py",
    "tests/records/quarantine/test_room.py",
    "tests/scoring/test_categories.py",
    "tests/scoring/test_explanations.py",
    "tests/scoring/semantic/",
    "tests/store/test_damage.py",
    "tests/store/test_version_1.py",
    "tests/cli/test_demo.py",
    "tests/learning/training/test_commands.py",
    "tests/learning/training/test_user_reports.py",
    "tests/learning/training/test_slips.py",
    "tests/learning/training/test_upkeep.py",
    "tests/learning/training/test_users.py",
    "tests/console/web/",
    # These fit a model many times over.
    "tests/learning/training/test_agreement.py",
    "tests/learning/training/test_exactness.py",
    "tests/learning/training/test_refreshing.py",
    "tests/learning/training/test_self_start.py",
    # These build messages of many megabytes.
    "tests/message/test_limits.py",
)


def pytest_ignore_collect(collection_path, config):
    """Merely loading the slow tests takes seconds."""
    if config.option.markexpr == "not slow" and collection_path.is_relative_to(config.rootpath):
        return str(collection_path.relative_to(config.rootpath)).startswith(SLOW_PATHS) or None
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark what `make quick` leaves out, before `-m` chooses. A test can also carry the mark itself."""
    for item in items:
        # `new_site` asks for its server only as it runs, so that shows in the parameter alone.
        on_postgres = hasattr(item, "callspec") and item.callspec.params.get("new_site") == "postgresql"
        in_slow_path = item.nodeid.startswith(SLOW_PATHS)
        if in_slow_path or on_postgres or SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def pytest_make_parametrize_id(val, argname):
    """Compressed data can hold the time, and `-n` fails unless all its processes name the tests alike."""
    return argname if isinstance(val, bytes) and not val.isascii() else None


@pytest.fixture(autouse=True, scope="session")
def _no_outside_config(tmp_path_factory):
    """Keep the config of whoever runs the tests out of them."""
    empty = tmp_path_factory.mktemp("config") / "empty.yaml"
    empty.touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MAILGUARD_CONFIG", str(empty))
        yield


@pytest.fixture(autouse=True, scope="session")
def _no_outside_postfix(tmp_path_factory):
    """`doctor` reads Postfix's settings. These have no SMTP server."""
    folder = tmp_path_factory.mktemp("postfix")
    for name, text in {"main.cf": "", "master.cf": "showq unix n - n - - showq\n"}.items():
        (folder / name).write_text(text)
        # Postfix waits for a file that has just changed.
        os.utime(folder / name, (0, 0))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MAIL_CONFIG", str(folder))
        yield


@pytest.fixture(autouse=True, scope="session")
def _no_outside_resolver():
    """A daemon whose config names no DNS server asks this one, for which no name exists."""
    with EmptyServer() as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("MAILGUARD_DNS_SERVERS", server.address)
        yield


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """corpus(name) is the folder of that corpus, unpacked once for all test processes."""
    root = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        root = root.parent

    def unpack(name):
        archive = shared_path(f"corpora/{name}.tar.xz")
        with FileLock(root / f"{name}.lock"):
            if not (root / "corpora" / name).exists():
                with tarfile.open(archive) as tar:
                    tar.extraction_filter = getattr(tarfile, "data_filter", None)
                    tar.extractall(root / "corpora")
        return root / "corpora" / name

    return unpack


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    return _fail_skip_in_ci(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    return _fail_skip_in_ci(report)


def _fail_skip_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"a skip is a failure in CI: {report.longrepr}"
    return report
