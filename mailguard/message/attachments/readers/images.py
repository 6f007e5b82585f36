"""The QR codes in a picture."""

from collections.abc import Iterator
from io import BytesIO

import zxingcpp
from PIL import Image

from mailguard.message.attachments.formats import format_of
from mailguard.message.attachments.readers import Canvas, Finding, Link

_MAX_SIDE = 2000
_CANVAS_WIDTH, _CANVAS_HEIGHT, _CANVAS_PIXELS = 250, 40, 40_000

Image.preinit()


def read(name: str, data: bytes) -> Iterator[Finding]:
    image = on_white(data)
    width, height = image.size
    if width >= _CANVAS_WIDTH and height >= _CANVAS_HEIGHT and width * height >= _CANVAS_PIXELS:
        yield Canvas(width * height)
    yield from codes_in(image)


def on_white(data: bytes) -> Image.Image:
    # Pillow would otherwise try a damaged picture on every decoder that it has.
    image = Image.open(BytesIO(data), formats=[format_of(data).types[0].removeprefix("image/")])
    image.draft("L", (_MAX_SIDE // 2, _MAX_SIDE // 2))
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image


def codes_in(image: Image.Image) -> Iterator[Finding]:
    grey = image.convert("L")
    grey.thumbnail((_MAX_SIDE, _MAX_SIDE))
    for code in zxingcpp.read_barcodes(grey, formats=zxingcpp.BarcodeFormats(zxingcpp.BarcodeFormat.QRCode)):
        yield Link(code.text) if "://" in code.text else code.text
