"""Fuzzes the parsers with atheris, one after another. Inputs that fail are saved in build/fuzz/finds."""

import argparse
import ast
import ctypes
import hashlib
import multiprocessing
import resource
import sys
import time
import traceback
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["mailguard"]):
    from tests.fuzz.targets import TARGETS

FOLDER = Path("build/fuzz")
SLOW_SECONDS, MEMORY_BYTES = 2, 1024**3


def dictionary(modules):
    """Coverage cannot see into a regular expression, so the fuzzer is given the parser's own literals."""
    words = {b"\r\n"}
    for module in modules:
        for node in ast.walk(ast.parse(Path(module.__file__).read_text())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
                literal = node.value.encode(errors="replace") if isinstance(node.value, str) else node.value
                words.update(word for word in literal.split(b"|") if 0 < len(word) <= 30)
    return "".join('"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n' for word in sorted(words))


def fuzz(name, seconds, runs, finds):
    target, corpus, seen = TARGETS[name], FOLDER / "corpus" / name, set()
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    (words := FOLDER / "dictionary").write_text(dictionary(target.modules))

    def attempt(data):
        runs.value += 1
        started = time.process_time()
        try:
            target.parse(data)
            assert time.process_time() - started < SLOW_SECONDS, "slow"
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            if (place := (type(error), frame.filename, frame.lineno)) not in seen:
                seen.add(place)
                finds.value += 1
                file = FOLDER / "finds" / f"{name}-{hashlib.sha256(data).hexdigest()[:8]}"
                file.write_bytes(data)
                print(file, "".join(traceback.format_exception(error, limit=-4)), sep="\n", flush=True)

    # As in the sandbox, a parser that wants too much gets a MemoryError.
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    limits = [f"-max_total_time={seconds}", "-max_len=20000", "-timeout=120", "-rss_limit_mb=0"]
    files = [f"-artifact_prefix={FOLDER}/finds/{name}-", f"-dict={words}", str(corpus)]
    atheris.Setup([name, "-verbosity=0", "-print_funcs=0", *limits, *files], attempt)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"of: {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    options, failed = parser.parse_args(), False
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"there is no target {min(unknown)}")
    (FOLDER / "finds").mkdir(parents=True, exist_ok=True)
    forking = multiprocessing.get_context("fork")
    for name in options.targets or TARGETS:
        runs, finds = forking.RawValue(ctypes.c_long), forking.RawValue(ctypes.c_long)
        # libFuzzer ends the process that it runs in.
        child = forking.Process(target=fuzz, args=(name, options.seconds, runs, finds))
        child.start()
        child.join()
        ending = f", and ended with status {child.exitcode}" if child.exitcode else ""
        print(f"{name}: {runs.value:,} runs, {finds.value} finds{ending}", flush=True)
        failed = failed or bool(finds.value or child.exitcode)
    sys.exit(failed)


main()
