"""Only the history knows its tables."""

import re
from pathlib import Path

import mailguard
from mailguard.records.history.schema import TABLES

ROOT = Path(mailguard.__file__).parent
SQL = re.compile(
    rf"\b(?:FROM|JOIN|INTO|UPDATE|TABLE) (?:{'|'.join(TABLES)})\b"
    r"|history\.(?:database\.(?:query|execute|insert)|scan\()"
)


def test_no_other_package_writes_sql_for_the_history():
    writers = {path.parent for path in ROOT.rglob("*.py") if SQL.search(path.read_text())}
    assert writers == {ROOT / "records/history"}
