import base64
import gzip

import pytest
from openapi_spec_validator import validate

from tests.learning.training.test_user_reports import cover
from tests.support.command import json_lines
from tests.support.mail import GTUBE, message, sample

CONFIG = {"filter": {"quarantine_above": 0.99}, "limits": {"message_bytes": 100_000}}
ENVELOPE = b"From a@example.org Tue Dec  1 10:00:00 2026\n"


def test_description_is_valid_and_names_each_operation(web):
    description = web.api("/openapi.json").json
    validate(description)
    assert {"/check", "/learn", "/verdicts", "/quarantine/{id}/release", "/stats"} < set(description["paths"])


def test_check_agrees_with_the_command_and_records_nothing(web):
    raw, before = sample("spam", 500), web.api("/verdicts").json
    answer = web.api("/check", "POST", raw, Content_Type="application/x-www-form-urlencoded").json
    [told] = json_lines("check", "-", "--state-dir", web.state_dir, stdin=raw)
    assert (answer["verdict"], answer["score"]) == ("spam", told["score"])
    for saved in (b"\xef\xbb\xbf" + raw, ENVELOPE + raw, gzip.compress(raw)):
        assert web.api("/check", "POST", saved).json == answer
    assert answer["clues"][0]["weight"] > 0
    [explained] = json_lines("explain", "-", "--state-dir", web.state_dir, stdin=raw)
    assert answer["starter"] == explained["starter"] != 0
    assert web.api("/verdicts").json == before


def test_learning_is_exact(web):
    raw, before = sample("ham", 501), web.api("/stats").json
    for label, result in (("spam", "new"), ("spam", "known"), ("ham", "corrected")):
        assert web.api(f"/learn?label={label}", "POST", raw).json[result] == 1
    assert web.api("/learn?label=spam&user=Ann%2Bx@example.test", "POST", raw).json["new"] == 1
    after = web.api("/stats").json
    assert [after[name] - before[name] for name in ("spam", "ham", "users")] == [0, 1, 1]


def test_a_forward_teaches_what_is_attached_to_it(web):
    attached = [sample("spam", number) for number in (700, 701)]
    assert web.api("/learn?label=spam", "POST", cover(attached, "Spam.")).json["new"] == 2
    assert web.api("/learn?label=spam", "POST", attached[1]).json["known"] == 1


def test_verdicts_are_searched_and_paged(web):
    ids = [web.take(message(subject=f"Paged 100% Größe {n}")) for n in range(3)]
    web.take(message(subject="Paged 1000 Größe"))
    first = web.api("/verdicts?q=GR%C3%96SSE+100%25&limit=2").json
    rest = web.api(f"/verdicts?q=100%25&before={first[-1]['id']}").json
    assert [entry["id"] for entry in first + rest] == ids[::-1]
    assert web.api("/verdicts?q=%00'%22_").json == []


def test_quarantine(web):
    raw = message(GTUBE, "Hold me")
    released, deleted = web.take(raw), web.take(raw)
    assert {released, deleted} <= {held["id"] for held in web.api("/quarantine").json}
    assert base64.b64decode(web.api(f"/quarantine/{released}").json["message_base64"]) == raw
    assert web.api(f"/quarantine/{released}/release", "POST").json["warning"] == ""
    assert web.api(f"/quarantine/{deleted}", "DELETE").status == 200
    assert sum(copy.endswith(raw) for copy in web.delivered()) == 1
    assert [web.api(f"/verdicts/{one}").json["status"] for one in (released, deleted)] == [
        "released",
        "deleted",
    ]


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("POST", "/check", b" \n", 400, "empty"),
        ("POST", "/check", b"x" * 100_001, 413, "limits.message_bytes"),
        ("POST", "/learn?label=ham", message().decode().encode("utf-16"), 400, "UTF-16"),
        ("POST", "/learn?label=ham", (ENVELOPE + message(newline="\n") + b"\n") * 2, 400, "mailbox"),
        ("POST", "/learn", message(), 400, "spam or ham"),
        ("POST", "/learn?label=ham&user=.", message(), 400, "mail address"),
        ("POST", "/learn?label=ham&user=%00", message(), 400, "mail address"),
        ("GET", "/verdicts?limit=-1", None, 400, "limit"),
        ("GET", "/verdicts?verdict=%00", None, 400, "ham, unsure, spam"),
        ("GET", "/verdicts?status=rejectd", None, 400, "rejected"),
        ("GET", "/verdicts/nothing", None, 404, "history"),
        ("DELETE", "/quarantine/..", None, 404, "quarantine"),
        ("GET", "/check", None, 405, "method"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_requests_are_told_why(web, method, path, body, status, cause):
    answer = web.api(path, method, body)
    assert answer.status == status and cause in answer.json["error"]
