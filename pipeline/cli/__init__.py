"""The `han` command. A command's module is imported only when it runs, so that help is quick."""

import argparse
import atexit
import contextlib
import importlib
import io
import logging
import os
import sys
from collections.abc import Sequence

from han_model.errors import UsageError
from pipeline.cli.arguments import Parser, with_underscores
from pipeline.cli.terminal import harmless

_COMMANDS = {
    "label": "label a corpus, and write each label with its reasons to Parquet",
    "train": "train a model on labelled documents",
    "evaluate": "score a model on labelled documents",
    "explain": "show the sentences and words that decided a label",
    "report": "make one HTML page about an output folder",
}
FAILED, WRONG_CALL, INTERRUPTED = 1, 2, 130


def program(arguments: Sequence[str] | None = None) -> None:
    """`main` as a whole process."""
    status = FAILED

    # Python's last steps abort the process if a failed run's worker is still inside PyTorch.
    # Registered first, this runs after the libraries' own exit handlers, and skips those steps.
    @atexit.register
    def leave() -> None:
        with contextlib.suppress(BrokenPipeError):
            sys.stdout.flush()
        os._exit(status)

    try:
        status = main(arguments)
    except SystemExit as stop:  # as after --help
        status = stop.code if isinstance(stop.code, int) else FAILED
        raise


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = with_underscores(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _run(arguments)
    except UsageError as error:
        return _stop(WRONG_CALL, str(error))
    except KeyboardInterrupt as interrupt:
        advice = str(interrupt) or "`han label` and `han train` resume if run again"
        return _stop(INTERRUPTED, f"interrupted; {advice}")
    except BrokenPipeError:  # as in `han ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except Exception as error:
        if "--verbose" in arguments:
            raise
        cause = str(error).strip().splitlines() or [type(error).__name__]
        return _stop(FAILED, f"failed: {cause[-1]} (--verbose shows more)")


def _run(arguments: list[str]) -> int:
    parser = Parser(
        prog="han",
        description="Label text with a Hierarchical Attention Network, and see why.",
        epilog="\n".join(f"  {name:10}{purpose}" for name, purpose in _COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=_COMMANDS, help="`han COMMAND --help` lists its flags")
    name = parser.parse_args(arguments[:1]).command
    command = importlib.import_module(f"pipeline.cli.{name}")
    parser = Parser(prog=f"han {name}", description=_COMMANDS[name].capitalize() + ".")
    command.add_arguments(parser)
    parser.add_argument("--verbose", action="store_true", help="show library logs and tracebacks")
    # With a handler in place, libraries that log at import do not print.
    verbose = "--verbose" in arguments
    logging.basicConfig(level=logging.INFO if verbose else logging.CRITICAL + 1)
    logging.getLogger().handlers[0].setLevel(logging.getLogger().level)
    logging.captureWarnings(True)
    return int(command.run(parser, arguments[1:]))


def _stop(status: int, message: str) -> int:
    print(f"han: {harmless(message)}", file=sys.stderr)
    return status
