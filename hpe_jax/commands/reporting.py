"""What the user sees of logs and failures: plain lines, and a traceback only with --verbosity=1."""

import logging as python_logging
import os
import sys
from collections.abc import Callable
from pathlib import Path

from absl import logging

from hpe_jax.stopping import Stopped

_PACKAGE = str(Path(__file__).parent.parent)


def exit_status(command: Callable[[], int | None], verbose: bool) -> int:
    _log_plainly(verbose)
    try:
        status = command()
        sys.stdout.flush()
    except (Stopped, KeyboardInterrupt) as stop:
        logging.warning("%s", str(stop) or "Interrupted.")
        return 130
    except Exception as error:
        logging.error("Error: %s", _describe(error), exc_info=verbose)
        _drop_unwritable_output()
        return 141 if isinstance(error, BrokenPipeError) else 1
    return status or 0


def _describe(error: Exception) -> str:
    if isinstance(error, BrokenPipeError):
        return "the pipe was closed by its reader, so the output is incomplete."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or 'a file cannot be read or written'}: {error.strerror}."
    if isinstance(error, ValueError | OSError | FloatingPointError | ImportError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory."
    return f"{type(error).__name__}: {error} (--verbosity=1 shows where)."


def _drop_unwritable_output() -> None:
    """Python would try to flush it again at exit, and complain a second time."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _log_plainly(verbose: bool) -> None:
    """Shows our own messages without a prefix, and only the warnings of libraries."""
    handler = logging.get_absl_handler()
    handler.setFormatter(python_logging.Formatter("%(message)s"))
    if not verbose:
        handler.addFilter(
            lambda record: record.levelno >= python_logging.WARNING or record.pathname.startswith(_PACKAGE)
        )
