"""`python -m fastmlsp`."""

from fastmlsp.cli import run

run()
