"""Fetching the model, and loading it."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from mailguard.cli.doctor.judging import check_semantic
from mailguard.core.errors import MailguardError
from mailguard.scoring.semantic import encoder, fetching
from mailguard.scoring.semantic.encoder import TOKENIZER, encoder_in
from tests.support.command import mailguard
from tests.support.meaning import asking
from tests.support.site import Site


def test_fetch_replaces_a_damaged_file_and_prints_the_setting(model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "my model")
    (folder / TOKENIZER).write_text("{")
    printed = mailguard("semantic", "fetch", folder).stdout.decode()
    assert (folder / TOKENIZER).read_bytes() == (model / TOKENIZER).read_bytes()
    assert sorted(path.name for path in folder.iterdir()) == ["onnx", TOKENIZER]
    assert printed.endswith(f'semantic: {{model: "{folder}"}}\n')


def test_a_download_with_the_wrong_digest_is_discarded(model, tmp_path, monkeypatch):
    monkeypatch.setitem(fetching.DIGESTS, TOKENIZER, "0" * 64)
    with pytest.raises(MailguardError, match="was discarded"):
        fetching.fetch(tmp_path)
    assert not list(tmp_path.iterdir())


def test_fetch_leaves_another_model_alone(tmp_path):
    (tmp_path / TOKENIZER).write_text("mine")
    with pytest.raises(MailguardError, match="holds another model"):
        fetching.fetch(tmp_path)
    assert (tmp_path / TOKENIZER).read_text() == "mine"


def test_telemetry_is_off_before_the_runtime_is_imported(model):
    program = """
import os, pathlib, sys
def stop_at_the_runtime(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)
sys.addaudithook(stop_at_the_runtime)
from mailguard.scoring.semantic.encoder import encoder_in
encoder_in(pathlib.Path(sys.argv[1]))
"""
    environment = {**os.environ, "ORT_DISABLE_TELEMETRY": "0"}
    assert subprocess.check_output([sys.executable, "-c", program, model], env=environment) == b"1\n"


@pytest.mark.parametrize("text", ["", "\0", "漢" * 1000, "[SEP] " * 200, "x" * 1000], ids=range(5))
def test_any_text_has_an_embedding(model, text):
    assert len(encoder_in(model).embed(text)) == 384


ENGLISH = "Your invoice 20931 is ready, and you can pay it at https://xq7.example/a8Zk?u=9fQ until Friday."
OTHER_LANGUAGES = [
    "Bitte überweisen Sie den Betrag innerhalb von zwei Wochen.",
    "Gracias por tu compra, te avisaremos cuando salga el pedido.",
    "Спасибо за покупку, заказ уже в пути.",
    "您的订单已发货",
    "ትዕዛዝዎ ተልኳል እናመሰግናለን",
]


def test_the_default_model_reads_english_alone(model):
    assert [text for text in (ENGLISH, *OTHER_LANGUAGES) if any(encoder_in(model).embed(text))] == [ENGLISH]


def test_a_model_with_a_multilingual_vocabulary_reads_every_language(model, tmp_path):
    """Only the vocabulary tells, so the default model's spare tokens are given to foreign words."""
    folder = shutil.copytree(model, tmp_path / "model")
    tokenizer = json.loads((folder / TOKENIZER).read_text())
    tokenizer["normalizer"]["strip_accents"] = False
    vocabulary = tokenizer["model"]["vocab"]
    for number, word in enumerate(encoder.FOREIGN_WORDS.split()):
        vocabulary[word] = vocabulary.pop(f"[unused{number}]")
    (folder / TOKENIZER).write_text(json.dumps(tokenizer))
    assert all(any(encoder_in(folder).embed(text)) for text in (ENGLISH, *OTHER_LANGUAGES))


def test_doctor_says_what_is_wanting(model, tmp_path):
    site = Site(tmp_path).trained(2).configure(**asking(tmp_path / "none"))
    assert "semantic fetch" in str(*check_semantic(site.config))
    [finding] = check_semantic(site.configure(**asking(model)).config)
    assert "embedded 0 of 4" in str(finding)
    assert "retrain" in finding.remedy
    [finding] = check_semantic(site.trained(2).config)
    assert not finding.remedy
