"""What both commands do alike: their help, their version, and how an error ends them."""

import sys
from typing import Annotated, Any

import typer

import meshbandit
from meshbandit._base import InputError, MeshbanditError
from meshbandit._system import prepare_output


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
    command = typer.main.get_command(app)
    _show_switches_bare(command)
    try:
        command(prog_name=name)
    except MeshbanditError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except MemoryError:
        print("error: the machine has too little memory for this", file=sys.stderr)
        sys.exit(1)


def _show_switches_bare(command: Any) -> None:
    """typer would show ``<bool>`` beside a switch, as though it took a value."""
    for parameter in command.get_params(typer.Context(command)):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for subcommand in getattr(command, "commands", {}).values():
        _show_switches_bare(subcommand)
