"""Asks this host's mail programs about themselves."""

import os
import shutil
import subprocess


def output_of(name: str, *arguments: str) -> str:
    """Empty if the program is not installed. An ordinary user's PATH lacks the folders that hold most."""
    program = shutil.which(name, path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/usr/local/sbin")
    if not program:
        return ""
    return subprocess.run([program, *arguments], capture_output=True, text=True, errors="replace").stdout
