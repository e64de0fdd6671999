"""One warning for a problem that can occur on many lines of a file."""

import logging
from dataclasses import dataclass, field

_MAX_LISTED_LINES = 5


@dataclass
class LineWarning:
    """Counts the lines of `path` that have the problem described by `message`, and keeps the first few."""

    path: str
    message: str
    line_count: int = 0
    first_lines: list[int] = field(default_factory=list)

    def add_line(self, line_number: int) -> None:
        self.line_count += 1
        if self.line_count <= _MAX_LISTED_LINES:
            self.first_lines.append(line_number)

    def log(self, logger: logging.Logger) -> None:
        for line_number in self.first_lines:
            logger.warning("%s:%d: %s", self.path, line_number, self.message)
        if self.line_count > _MAX_LISTED_LINES:
            logger.warning(
                "%s: %d more lines: %s", self.path, self.line_count - _MAX_LISTED_LINES, self.message
            )
