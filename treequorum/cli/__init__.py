"""The `treequorum` command. Each subcommand imports its implementation lazily, so `--help` is fast."""

import gc
import logging
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, cast

import typer
from typer.core import TyperCommand, TyperGroup

from data_store.errors import TreequorumError, format_error, is_out_of_memory
from treequorum.cli import (
    distillation,
    exporting,
    inspection,
    parsing,
    probabilities,
    refinement,
    reporting,
    sweeping,
    training,
    trees,
)
from treequorum.cli.console_logging import log_to_standard_error
from treequorum.cli.help_format import format_command_help

logger = logging.getLogger(__name__)

_SIGNAL_EXIT_STATUS_BASE = 128
_GC_THRESHOLD = 100_000  # With Python's default of 700, collections add a second to importing torch.

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for module in (
    training,
    refinement,
    distillation,
    parsing,
    inspection,
    reporting,
    probabilities,
    exporting,
    trees,
    sweeping,
):
    app.add_typer(module.commands)


def _print_version(requested: bool) -> None:
    if requested:
        from treequorum import __version__

        print(f"treequorum {__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Learn the syntax of any language from raw text."""


def build_command_group(set_verbose: Callable[[bool], None]) -> TyperGroup:
    """Build the command line parser, with `--verbose` before and after every subcommand's name."""

    def handle_verbose(verbose: bool) -> None:
        if verbose:
            set_verbose(True)

    # Typer builds options only from function signatures, so a template command declares this one.
    template = typer.Typer(add_completion=False)
    option = typer.Option(
        "--verbose", callback=handle_verbose, expose_value=False, help="Print debug messages and tracebacks."
    )

    @template.command()
    def declare_verbose(verbose: Annotated[bool, option] = False) -> None: ...

    shared_options = typer.main.get_command(template).params
    group = cast(TyperGroup, typer.main.get_command(app))
    for command in (group, *group.commands.values()):
        command.params.extend(shared_options)
    for command in group.commands.values():
        format_command_help(cast(TyperCommand, command))
    return group


def run_command(arguments: Sequence[str]) -> int:
    """Run the command line `arguments` and return the exit status. An expected error prints one line."""
    with log_to_standard_error() as handler:
        try:
            build_command_group(handler.set_verbose).main(list(arguments), prog_name="treequorum")
        except SystemExit as request:
            return int(request.code or 0)
        except Exception as error:
            if not isinstance(error, TreequorumError | OSError) and not is_out_of_memory(error):
                raise
            logger.debug("The command failed:", exc_info=True)
            logger.error("%s", format_error(error))
            return 1
    return 0


def main() -> None:
    # A job scheduler's SIGTERM must run the same clean-up as Ctrl-C.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(_SIGNAL_EXIT_STATUS_BASE + number))
    gc.set_threshold(_GC_THRESHOLD)
    # Line buffering makes a closed pipe fail inside the command, where typer handles it silently.
    sys.stdout.reconfigure(encoding="utf-8", line_buffering=True)  # type: ignore[union-attr]
    exit_status = run_command(sys.argv[1:])
    gc.freeze()  # Otherwise the collection at exit traverses all objects of torch and numba.
    sys.exit(exit_status)
