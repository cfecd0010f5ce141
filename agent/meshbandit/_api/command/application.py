"""What both commands do alike: their help, their version, and how an error ends them."""

import atexit
import gc
import sys
from collections import Counter
from typing import Annotated, Any

import typer

import meshbandit
from meshbandit._api.command.conversion import convert_plainly
from meshbandit._base import InputError, MeshbanditError
from meshbandit._base.system import log, prepare_output


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"meshbandit {meshbandit.__version__}")
        raise typer.Exit


Version = Annotated[
    bool,
    typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True),
]


def new_app(**settings: Any) -> typer.Typer:
    return typer.Typer(add_completion=False, pretty_exceptions_enable=False, **settings)


def run_app(app: typer.Typer, name: str) -> None:
    """An error is one line, and exit code 2 if the input was bad or else 1."""
    prepare_output()
    atexit.register(gc.freeze)  # Spares Python's last collections, which go through every module.
    command = typer.main.get_command(app)
    _adjust(command)
    _warn_of_repeats(command, sys.argv[1:])
    try:
        command(prog_name=name)
    except MeshbanditError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except MemoryError:
        print("error: the machine has too little memory for this", file=sys.stderr)
        sys.exit(1)


def _warn_of_repeats(command: Any, words: list[str]) -> None:
    """The parser keeps only the last value of a repeated flag, and would not say so."""
    context = typer.Context(command, resilient_parsing=True)
    values, rest, given = command.make_parser(context).parse_args(list(words))
    for parameter, times in Counter(given).items():
        if times > 1 and not (parameter.multiple or parameter.is_flag):
            log.warning(
                "%s is given %d times, and only its last value counts: %s",
                parameter.opts[0],
                times,
                values[parameter.name],
            )
    if rest and rest[0] in getattr(command, "commands", {}):
        _warn_of_repeats(command.commands[rest[0]], rest[1:])


def _adjust(command: Any) -> None:
    convert_plainly(command)
    _show_switches_bare(command)
    for subcommand in getattr(command, "commands", {}).values():
        _adjust(subcommand)


def _show_switches_bare(command: Any) -> None:
    """typer would show ``<bool>`` beside a switch, as though it took a value."""
    for parameter in command.get_params(typer.Context(command)):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
