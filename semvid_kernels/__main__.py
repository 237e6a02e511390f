"""The `semvid` process: settings that a library must leave alone, then the command."""

import atexit
import ctypes
import gc
import platform
from typing import NoReturn

from .cli.main import main

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def run() -> NoReturn:
    # torch and transformers import a million lasting objects. Full collections would walk them
    # again and again, and once more at exit. Young cycles, which may hold tensors, still go soon.
    gc.set_threshold(5000, 10, 1000)
    atexit.register(gc.freeze)
    if platform.libc_ver()[0] == "glibc":
        # Keep freed activations' pages for the next layer, which would fault them in again.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 * 2**20)
    raise SystemExit(main())


if __name__ == "__main__":
    run()
