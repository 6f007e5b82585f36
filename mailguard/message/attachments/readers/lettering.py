"""The text in a picture, as Tesseract reads it. That inherits the caps of this process."""

import subprocess
from collections.abc import Iterator
from io import BytesIO
from itertools import groupby

from PIL import Image, ImageChops, ImageOps

from mailguard.message.attachments.extra import tesseract
from mailguard.message.attachments.readers import Finding
from mailguard.message.attachments.readers.images import on_white

_MAX_PIXELS, _SMALL_PIXELS = 2_000_000, 400_000
_EDGE_CONTRAST, _EDGES_IN_ROW, _LEAST_EDGES = 40, 12, 100
"""A row of pixels through a letter meets about four edges, so a logo with a name has too few."""
_LEAST_CONFIDENCE, _SURE, _LEAST_WORDS = 30, 80, 4
_WAIT_SECONDS = 12


def read(name: str, data: bytes) -> Iterator[Finding]:
    grey = ImageOps.autocontrast(on_white(data).convert("L"))
    pixels = grey.width * grey.height
    # Tesseract misreads letters of the size that screens have.
    scale = 2 if pixels < _SMALL_PIXELS else min((_MAX_PIXELS / pixels) ** 0.5, 1)
    if _edges_along_lines(grey) < _LEAST_EDGES:
        return
    grey = grey.resize(
        (int(grey.width * scale) or 1, int(grey.height * scale) or 1), Image.Resampling.BICUBIC
    )
    words = [row for row in _rows(grey) if row[11].strip() and float(row[10]) >= _LEAST_CONFIDENCE]
    # Of a photograph, or a script that it does not know, Tesseract makes scraps.
    sure = [row for row in words if float(row[10]) >= _SURE and sum(map(str.isalpha, row[11])) > 2]
    if len(sure) >= max(_LEAST_WORDS, len(words) // 4):
        lines = groupby(words, lambda row: row[2:5])
        yield "\n".join(" ".join(row[11] for row in line) for _, line in lines)


def _edges_along_lines(grey: Image.Image) -> float:
    """For each band of busy rows, the sharp edges in its busiest, added up."""
    steps = ImageChops.difference(grey, ImageChops.offset(grey, 1, 0))
    edges = steps.point(lambda step: 255 * (step > _EDGE_CONTRAST)).tobytes()
    rows = (edges.count(b"\0\xff", at, at + grey.width) for at in range(0, len(edges), grey.width))
    return sum(max(band) for is_busy, band in groupby(rows, lambda row: row >= _EDGES_IN_ROW) if is_busy)


def _rows(grey: Image.Image) -> list[list[str]]:
    """Tesseract's table: the block, paragraph and line are columns 2 to 4, the confidence 10, the word 11."""
    # It takes input that is no picture for a list of files and URLs, so it never gets a sender's own bytes.
    grey.save(picture := BytesIO(), "PPM")
    done = subprocess.run(
        [tesseract() or "tesseract", "stdin", "stdout", "--psm", "3", "-c", "tessedit_create_tsv=1"],
        input=picture.getvalue(),
        capture_output=True,
        env={"OMP_THREAD_LIMIT": "1"},
        timeout=_WAIT_SECONDS,
        check=True,
    )
    return [line.split("\t") for line in done.stdout.decode().splitlines()[1:]]
