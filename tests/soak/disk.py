"""Small file systems to fill or to make read-only. They exist in this process's mount namespace alone."""

import contextlib
import ctypes
import os
from pathlib import Path

from tests.soak.patience import wait_until

_READ_ONLY, _REMOUNT, _DETACH = 1, 32, 2
_LIBC = ctypes.CDLL(None, use_errno=True)


class Disk:
    def __init__(self, path, megabytes, mode="700"):
        self.path, self._options = path, f"size={megabytes}m,mode={mode}".encode()
        path.mkdir(exist_ok=True)
        assert self._mount(0), f"cannot mount a tmpfs: {os.strerror(ctypes.get_errno())}"

    def close(self):
        _LIBC.umount2(bytes(self.path), _DETACH)

    def _mount(self, flags):
        return _LIBC.mount(b"tmpfs", bytes(self.path), b"tmpfs", ctypes.c_ulong(flags), self._options) == 0

    def _open_files(self):
        found = set()
        for link in Path("/proc").glob("[0-9]*/fd/*"):
            with contextlib.suppress(OSError):
                if (file := link.readlink()).is_relative_to(self.path):
                    found.add(f"process {link.parts[2]} has {file}")
        return sorted(found)

    @contextlib.contextmanager
    def full(self):
        with open(self.path / "ballast", "wb") as ballast:
            size, step = 0, 1 << 24
            while step >= 4096:
                try:
                    os.posix_fallocate(ballast.fileno(), size, step)
                    size += step
                except OSError:
                    step //= 4
        try:
            yield
        finally:
            (self.path / "ballast").unlink()

    @contextlib.contextmanager
    def read_only(self):
        wait_until(
            lambda: self._mount(_REMOUNT | _READ_ONLY),
            lambda: f"a moment when no file is being written, or is deleted and open: {self._open_files()}",
        )
        try:
            yield
        finally:
            assert self._mount(_REMOUNT)
