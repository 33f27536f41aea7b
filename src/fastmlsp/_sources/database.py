"""The DuckDB database through which a scan reads its text files."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from fastmlsp._extras import require

_MEGABYTES_PER_THREAD = 128
_SETTINGS = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_file_cache": False,
    "temp_directory": "",
    "threads": 1,
}

_spare: list[tuple[Any, int]] = []
if hasattr(os, "register_at_fork"):
    # A child would crash on closing a database whose threads it lacks.
    os.register_at_fork(before=_spare.clear)


@contextlib.contextmanager
def borrowed_database(threads: int) -> Iterator[Any]:
    """One reading has it to itself. It is kept for the next, since opening one takes 10 ms."""
    try:
        database, set_for = _spare.pop()
    except IndexError:
        database, set_for = require("duckdb", "files").connect(config=_SETTINGS), None
    if set_for != threads:  # Setting them again would free the buffers that the next file can use.
        database.execute(f"SET memory_limit = '{_MEGABYTES_PER_THREAD * (threads + 1)}MB'")
        database.execute(f"SET threads = {threads}")
    yield database
    _spare[:] = [(database, threads)]
