"""The command line. Nothing heavy is imported before a command runs, so that `--help` is instant."""

import atexit
import gc
import re
import signal
import sys
import warnings

from fastmlsp._extras import require

_READING = "columns|delimiter|decimal|skip|encoding|na_values|text|quote"


def _as_flags(message: str) -> str:
    """Spell the library's keywords as options."""
    for keyword, flag in [
        ("header=True", "--header"),
        ("header=False", "--no-header"),
        ("header=[names]", "--names"),
        ('set nan_policy="omit"', "fit with --set nan_policy=omit"),
    ]:
        message = message.replace(keyword, flag)
    return re.sub(
        rf"""\b({_READING})=(?:\[(.*?)\]|(?=(["'])))?""",
        lambda found: (
            f"--{found[1].replace('_', '-')}{' ' * bool(found[2] or found[3])}{found[2] or ''}"
        ),
        message,
    )


def _report(kind: str, problem: object) -> None:
    print(f"fastmlsp: {kind}: {' '.join(_as_flags(str(problem)).split())}", file=sys.stderr)


def main(arguments: list[str] | None = None) -> int:
    # As an exception, a termination removes the draft of the output.
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        require("typer", "cli")
        from fastmlsp.cli.commands import app

        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _report("warning", message)
            return app(arguments, prog_name="fastmlsp", standalone_mode=False) or 0
    except Exception as error:
        usage = getattr(error, "format_message", None)
        _report("error", usage() if usage else str(error) or type(error).__name__)
        return 2 if usage else 1
    finally:
        signal.signal(signal.SIGTERM, before)


def run() -> None:
    """`main` as a whole process."""
    # Looking for cycles among the objects of the imports, and again at exit, takes a third of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    sys.exit(main())
