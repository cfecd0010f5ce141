"""Turns a function that builds an operator's command into one that sends it, with common flags."""

import inspect
import os
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from meshbandit._base import InputError, parse_time
from meshbandit._config import AGENT_FLAGS
from meshbandit._mesh.messages import AnyCommand, Collected
from meshbandit_deploy._cli.options import Json, OperatorTokenFile, TokenFile, option


def sent(build: Callable[..., AnyCommand]) -> Callable[..., None]:
    """The new function takes the arguments of ``build``, and the flags of ``_send``."""
    _, *flags = inspect.signature(_send).parameters.values()

    @wraps(build)
    def command(**arguments: Any) -> None:
        common = {flag.name: arguments.pop(flag.name) for flag in flags}
        _send(build(**arguments), **common)

    own = inspect.signature(build).parameters.values()
    parameters = sorted([*own, *flags], key=lambda parameter: parameter.kind)
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return command


def _send(
    command: AnyCommand,
    *,
    join: Annotated[str, option("--join", "The coordinator's address, tcp://HOST:PORT.", "URL")],
    token_file: TokenFile = None,
    operator_token_file: OperatorTokenFile = None,
    coordinator_key: Annotated[
        str | None, option("--coordinator-key", AGENT_FLAGS["coordinator_key"].text, "KEY")
    ] = None,
    json: Json = False,
    timeout: Annotated[
        str, option("--timeout", "How long to wait for the coordinator.", "SECONDS")
    ] = "60",
) -> None:
    import asyncio

    from meshbandit._mesh.transport import (
        DEFAULT_PORT,
        TOKEN_VARIABLE,
        Credentials,
        find_coordinator_key,
        find_operator_token,
        find_token,
        parse,
    )
    from meshbandit_coordinator._client import kept_operator_token, send_command
    from meshbandit_deploy._cli.answers import show_collected, show_done

    hub, seconds = parse(join, "--join", DEFAULT_PORT), parse_time(timeout, "--timeout")
    if operator_token := find_operator_token(operator_token_file) or kept_operator_token():
        credentials = Credentials.of_operator(operator_token)
    elif token_file is None and TOKEN_VARIABLE not in os.environ:
        raise InputError(
            "no operator's token: run this on the coordinator's machine, or give a copy of the file"
            " that its log names as --operator-token-file"
        )
    else:  # A mesh that `run` or Compose has started takes its join token.
        token = find_token(token_file=token_file)
        credentials = Credentials.of_site(token, find_coordinator_key(coordinator_key))
    answer = asyncio.run(send_command(hub, credentials, command, timeout_seconds=seconds))
    if isinstance(answer, Collected):
        raise typer.Exit(show_collected(answer, as_json=json))
    show_done(answer, as_json=json)
