"""The layout of `--help`: whole summaries, conventional metavariables, and examples that are not wrapped."""

import inspect
from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperOption

_EXAMPLES_HEADING = "Examples:"
_NO_WRAP_MARKER = "\b\n"


class _Argument(TyperArgument):
    """Shows `FILE...` where Typer shows `{FILE}...` and the Python type."""

    def get_usage_pieces(self, ctx: Any) -> list[str]:
        name = f"{self.metavar}..." if self.nargs == -1 else str(self.metavar)
        return [name if self.required else f"[{name}]"]

    def get_help_record(self, ctx: Any) -> tuple[str, str]:
        return str(self.metavar), self.help or ""


def format_command_help(command: TyperCommand) -> None:
    """Lay out the help of `command` from its docstring: a summary, any details, and `Examples:`."""
    description, heading, examples = inspect.cleandoc(command.help or "").partition(_EXAMPLES_HEADING)
    command.help = description.strip()
    command.short_help = " ".join(command.help.partition("\n\n")[0].split())
    if examples:
        command.epilog = _NO_WRAP_MARKER + heading + examples
    for parameter in command.params:
        if isinstance(parameter, TyperArgument):
            parameter.__class__ = _Argument  # Typer has no option that selects the class of an argument.
        elif isinstance(parameter, TyperOption) and parameter.metavar is None:
            parameter.metavar = "N"  # Every option that takes a string or a path declares its own.
