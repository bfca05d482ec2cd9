"""The `han` command. A command's module is imported only when it runs, so that help is quick."""

import argparse
import gc
import importlib
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence

from han_model.errors import UsageError
from pipeline.cli.arguments import Parser, spelt_with_flags, with_underscores
from pipeline.cli.terminal import escape_controls

_COMMANDS = {
    "label": "label a corpus, and write each label with its reasons to Parquet",
    "train": "train a model on labelled documents",
    "evaluate": "score a model on labelled documents",
    "explain": "show the sentences and words that decided a label",
    "report": "make one HTML page about an output folder",
    "export": "write an output folder's rows to one file, or a sheet to review",
}
FAILED, WRONG_CALL, INTERRUPTED = 1, 2, 130
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def program(arguments: Sequence[str] | None = None) -> None:
    """`main` as a whole process."""
    # Importing Beam and PyTorch makes a million lasting objects. Searching them for garbage, again
    # and again on the way in and once more on the way out, would take longer than a small job.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt_once)
    status = main(arguments)
    gc.freeze()
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = with_underscores(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _run(arguments)
    except UsageError as error:
        return _stop(WRONG_CALL, spelt_with_flags(error))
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
    _set_up_logging("--verbose" in arguments)
    return int(command.run(parser, arguments[1:]))


def _interrupt_once(*_: object) -> None:
    """The first Ctrl-C waits for the workers, which may be waiting for a store. A second kills."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    raise KeyboardInterrupt


def _set_up_logging(verbose: bool) -> None:
    """Our own warnings are always shown, and the libraries' logs only on request."""
    logging.captureWarnings(True)
    if verbose:
        logging.basicConfig(level=logging.INFO)
        return
    ours = logging.StreamHandler()
    ours.addFilter(lambda record: record.name.startswith(("han_model.", "pipeline.")))
    ours.addFilter(_with_flags)
    logging.basicConfig(format="han: %(message)s", handlers=[ours])


def _with_flags(record: logging.LogRecord) -> bool:
    """A warning that names a setting is logged as a UsageError."""
    if isinstance(record.msg, UsageError):
        record.msg = escape_controls(spelt_with_flags(record.msg))
    return True


def _stop(status: int, message: str) -> int:
    print(f"han: {escape_controls(message)}", file=sys.stderr)
    return status
