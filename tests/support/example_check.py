"""The overview's example of a check, added as the overview says."""

import re
import shutil

from tests.support.shared import PROJECT


def copy_with_example_check(folder):
    """Commands that are run in `folder` then have the check."""
    page = (PROJECT / "docs/internals/overview.md").read_text()
    [file], [line] = (
        re.findall(r"(?ms)^```python\n(.*?)^```$", page),
        re.findall(r'(?m)^    "shouting".*\n', page),
    )
    package = shutil.copytree(PROJECT / "mailguard", folder / "mailguard")
    (package / "message/checks/shouting.py").write_text(file)
    codes, start = package / "core/codes.py", "CONTENT: Outcomes = {\n"
    codes.write_text(codes.read_text().replace(start, start + line))
