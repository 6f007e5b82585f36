"""The sentence-embedding model: text in, a vector out. It is read from a folder, and never downloaded."""

import hashlib
import os
import re
import threading
from functools import lru_cache
from pathlib import Path

import numpy as np

from mailguard.core.errors import MailguardError
from mailguard.core.installation import how_to_install

TOKENIZER = "tokenizer.json"
NETWORKS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
"""The first that the folder has is used."""
MOST_TOKENS = 128
NEEDS_EXTRA = f"the second opinion needs an extra: {how_to_install('semantic')}"

LEAST_LETTERS_PER_TOKEN = 3.0
"""An English vocabulary holds English words whole, and has to spell other languages in short pieces."""
FOREIGN_WORDS = "время человек сегодня tarafından önemli zwischen möglich también después"
_ADDRESS_OR_NO_LETTER = re.compile(r"\S*[@/]\S*|[\W\d_]")

_LOADING = threading.Lock()


class ModelError(MailguardError):
    """The model is missing, or does not work."""


class Encoder:
    """May be used from several threads."""

    def __init__(self, network: Path, tokenizer: Path) -> None:
        # ONNX Runtime reports to its maker unless this is set before it starts.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime
        import tokenizers

        digests = "".join(map(sha256_of, (network, tokenizer)))
        self.name = hashlib.sha256(digests.encode()).hexdigest()[:16]
        """Vectors can be compared only if this is the same."""
        # Each worker has a model of its own, so more threads would only compete.
        tokenizers.set_max_threads(1)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(str(network), options, ["CPUExecutionProvider"])
        self._inputs = [feed.name for feed in self._session.get_inputs()]
        self._tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer)).compile()
        self._truncation = tokenizers.Truncation(MOST_TOKENS)
        self._blank = bytes(len(self._run("A model that cannot embed this is of no use.")))
        self._is_multilingual = self._knows_words_of(FOREIGN_WORDS)

    def embed(self, text: str) -> bytes:
        """A signed byte for each dimension. All are zero for text in a language that the model cannot read,
        as all such text would mean much the same to it."""
        return self._run(text) if self._is_multilingual or self._knows_words_of(text) else self._blank

    def _knows_words_of(self, text: str) -> bool:
        words = _ADDRESS_OR_NO_LETTER.sub(" ", text)
        ids = self._tokenizer.encode(words, add_special_tokens=False, padding=None, truncation=None).ids
        # Decoding leaves out the token that stands for a word in unknown letters.
        return len(self._tokenizer.decode(ids).replace(" ", "")) >= LEAST_LETTERS_PER_TOKEN * len(ids)

    def _run(self, text: str) -> bytes:
        """One text at a time: in a batch, they sway each other's values."""
        try:
            tokens = self._tokenizer.encode(text, padding=None, truncation=self._truncation)
            ids = np.array([tokens.ids], np.int64)
            feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
            output = self._session.run(None, {name: feed[name] for name in self._inputs})[0][0]
        except Exception as error:  # Neither library's errors have a narrower base.
            raise ModelError(f"semantic.model: the model failed: {error!r}") from None
        vector = output.mean(axis=0) if output.ndim == 2 else output
        if vector.ndim != 1 or not 0 < (largest := np.abs(vector).max()) < np.inf:
            raise ModelError("semantic.model: the model gives no usable embedding")
        return bytes(np.round(vector / largest * 127).astype(np.int8).data)


def encoder_in(folder: Path) -> Encoder:
    """Loaded once for the process, and again if the files change. Raises ModelError."""
    try:
        network = next((folder / name for name in NETWORKS if (folder / name).is_file()), None)
        if not network or not (folder / TOKENIZER).is_file():
            raise ModelError(
                f"semantic.model: {folder} has no model: expected {TOKENIZER} and onnx/model.onnx. "
                "`mailguard semantic fetch DIR` downloads one"
            )
        files = network, folder / TOKENIZER
        versions = [(status.st_ino, status.st_ctime_ns) for status in map(os.stat, files)]
    except OSError as error:
        raise ModelError(f"semantic.model: {error.filename}: {error.strerror}") from None
    with _LOADING:
        loaded = _load(*files, *versions)
    if isinstance(loaded, str):
        raise ModelError(loaded)
    return loaded


@lru_cache(1)
def _load(network: Path, tokenizer: Path, *_versions: object) -> Encoder | str:
    """A failure is returned, so that it is remembered too."""
    try:
        return Encoder(network, tokenizer)
    except ImportError as error:
        return f"{NEEDS_EXTRA} ({error})"
    except ModelError as error:
        return str(error)
    except Exception as error:
        return f"semantic.model: cannot load {network} with {tokenizer}: {error}"


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
