"""Printing the log records of Treequorum's packages on standard error."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from treequorum.clashes import PACKAGES


class StandardErrorHandler(logging.Handler):
    """Looks up `sys.stderr` at each write, so that a live progress display can redirect it."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        try:
            print(prefix + self.format(record), file=sys.stderr, flush=True)
        except OSError:
            self.handleError(record)

    def set_verbose(self, verbose: bool) -> None:
        """Print records from DEBUG upward if `verbose`, and otherwise from INFO upward."""
        level = logging.DEBUG if verbose else logging.INFO
        self.setLevel(level)
        for package in PACKAGES:
            logging.getLogger(package).setLevel(level)


@contextmanager
def log_to_standard_error() -> Iterator[StandardErrorHandler]:
    """Attach a handler to each package's logger, and restore the loggers afterwards."""
    handler = StandardErrorHandler()
    previous_levels = {logger: logger.level for logger in map(logging.getLogger, PACKAGES)}
    for logger in previous_levels:
        logger.addHandler(handler)
    handler.set_verbose(False)
    try:
        yield handler
    finally:
        for logger, level in previous_levels.items():
            logger.removeHandler(handler)
            logger.setLevel(level)
