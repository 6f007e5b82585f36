import os
import tarfile

import pytest
from filelock import FileLock
from hypothesis import settings

from tests.support.shared import shared_path

pytest_plugins = ["tests.support.stores"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=200)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _no_outside_config(tmp_path_factory):
    """Keep the config of whoever runs the tests out of them."""
    empty = tmp_path_factory.mktemp("config") / "empty.yaml"
    empty.touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MAILGUARD_CONFIG", str(empty))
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
