"""Start a side's worker, and talk to it."""

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

WORKER = Path(__file__).with_name("worker.py")
PATIENCE_SECONDS = 600


class Reply(NamedTuple):
    """The status is "ok", "unavailable" for want of an optional package, or "error"."""

    status: str
    value: Any


class Process:
    def __init__(self, side):
        self.connection, theirs = multiprocessing.Pipe()
        self.scratch = tempfile.TemporaryDirectory(dir=side.folder)  # For files that cases make.
        paths = [side.tree / "src", side.tree, *filter(None, [os.environ.get("PYTHONPATH")])]
        arguments = [str(theirs.fileno()), side.tree, *filter(None, [side.file])]
        environment = {
            "PYTHONPATH": os.pathsep.join(map(str, paths)),
            "PYTHONDONTWRITEBYTECODE": "1",
            "NUMBA_CACHE_DIR": str(side.cache),
            "TMPDIR": self.scratch.name,
        }
        with theirs:
            self.process = subprocess.Popen(
                [side.python, "-P", WORKER, *arguments],
                env=os.environ | environment,
                cwd=None if side.file else side.tree,
                stdin=subprocess.DEVNULL,
                stdout=sys.__stderr__,
                pass_fds=[theirs.fileno()],
                process_group=0,
            )

    def send(self, *request):
        try:
            self.connection.send(request)
        except ConnectionError:
            self.close()

    def receive(self):
        try:
            if self.connection.poll(PATIENCE_SECONDS):
                return Reply(*self.connection.recv())
        except EOFError, OSError:
            self.close()
            return Reply("error", f"the process died with status {self.process.returncode}")
        self.close()
        return Reply("error", f"no answer in {PATIENCE_SECONDS} s")

    def close(self):
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)  # With any cluster that a case started.
            self.process.wait()
        self.connection.close()
        self.scratch.cleanup()
