import contextlib
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def failing(tmp_path_factory):
    """Within `failing(name, ...)`, those faults happen in every process that has them planted."""
    (file := tmp_path_factory.mktemp("faults") / "names").touch()

    @contextlib.contextmanager
    def failing(*names):
        file.write_text("\n".join(names))
        try:
            yield
        finally:
            file.write_text("")

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLANTED_FAULTS", str(file))
        patch.chdir(Path(__file__).parents[3])
        yield failing
