"""Keeps one large message from crowding out the others on its worker."""

import asyncio

_UNPACED_BYTES = 512 * 1024


async def pause_after(bytes_so_far: int) -> None:
    """Between blocks. A small message needs a dozen turns of the loop, so a large one must sit most out."""
    await asyncio.sleep(0.001 if bytes_so_far > _UNPACED_BYTES else 0)
