"""The `a2e` command."""

import json
import logging
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any

import click

from a2e._errors import A2EClientError, ConfigError
from a2e.core.client.client import A2EClient
from a2e.core.server import _stdio
from a2e.core.server.server import A2EServer
from a2e.core.transports.direct import DirectTransport
from a2e.schema import A2EHostConfig

_config_argument = click.argument("config", type=click.Path(path_type=Path))


class _WrongInput(click.ClickException):
    exit_code = 2


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Report errors in the same format as the `splox` command."""
        wants_json = "--json" in ctx.args
        try:
            return super().invoke(ctx)
        except click.ClickException as error:
            if wants_json:
                fault = {"message": error.format_message(), "exit_code": error.exit_code}
                click.echo(json.dumps({"error": fault}, indent=2))
            if isinstance(error, click.UsageError):
                raise  # click shows it, below the command's usage
            click.echo(f"error: {error.format_message()}", err=True)
            ctx.exit(error.exit_code)


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="splox-a2e")
def main() -> None:
    """Host environments, tools, skills and memory for agents.

    CONFIG is a YAML file. The modules that it names may lie beside it:

    \b
      plugins:
        - name: counter
          type: env
          cls: counter.CounterEnv
    """
    logging.basicConfig(format="%(levelname)s: %(message)s")


@main.command()
@_config_argument
@click.option("--stdio/--http", default=None, help="The transport. By default the config's, else HTTP.")
@click.option("--port", type=click.IntRange(0, 65535), help="Serve HTTP on this port; 0 picks a free one.")
def serve(config: Path, stdio: bool | None, port: int | None) -> None:
    """Serve A2E until interrupted. Over HTTP, the address is printed first."""
    if stdio and port is not None:
        raise click.UsageError("--port is for HTTP. Leave out either it or --stdio.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with _plain_errors(), suppress(KeyboardInterrupt):
        settings = A2EHostConfig.from_yaml(config)
        if stdio is None and port is None and settings.transport:
            if settings.transport.type == "direct":
                cause = "direct works only inside one process; set http or stdio, or pass --http or --stdio"
                raise settings._error_at(("transport", "type"), cause)
            stdio = settings.transport.type != "http"
        if stdio:
            streams = _stdio.claim_streams()  # before the plugins are imported, as they may print
            with A2EServer(settings) as server:
                _stdio.serve(server, *streams)
            return
        if port is not None:
            settings.server.port = port
        with _load(settings) as server:
            click.echo(server.listen())
            while True:
                time.sleep(3600)


@main.command()
@_config_argument
def mcp(config: Path) -> None:
    """Serve the host as MCP tools, on stdin and stdout."""
    try:
        from a2e.bridges._mcp import serve_stdio
    except ModuleNotFoundError as error:
        raise _WrongInput(f"This command needs {error.name}. Install splox-a2e with its extra `mcp`.") from None
    with _plain_errors(), suppress(KeyboardInterrupt), _load(A2EHostConfig.from_yaml(config)) as server:
        serve_stdio(server)


@main.command()
@_config_argument
@click.option(
    "--json", "as_json", is_flag=True, help="Print JSON. A fault is an object `error`, with `message` and `exit_code`."
)
def check(config: Path, as_json: bool) -> None:
    """Start each plugin once, and list them."""
    with _plain_errors(), redirect_stdout(sys.stderr):
        settings = A2EHostConfig.from_yaml(config)
        settings.snapshot_mode = "manual"  # leave no snapshot of this session behind
        capabilities = [plugin.type for plugin in settings.plugins]
        with A2EServer(settings) as server:
            client = A2EClient(DirectTransport(server), auth_token=settings.auth_token, agent_caps=capabilities)
            with client:
                plugins = [capability.metadata for capability in client.capabilities()]
    if as_json:
        click.echo(json.dumps({"plugins": plugins}, indent=2))
        return
    for plugin in plugins:
        exclusive = ", exclusive" if plugin["exclusive"] else ""
        click.echo(_printable(f"{plugin['name']}: {plugin['type']}, priority {plugin['priority']}{exclusive}"))


def _load(settings: A2EHostConfig) -> A2EServer:
    with redirect_stdout(sys.stderr):  # for what modules print as they are imported
        return A2EServer(settings)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise _WrongInput(_printable(str(error))) from None
    except A2EClientError as error:
        raise click.ClickException(_printable(error.message)) from None


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
