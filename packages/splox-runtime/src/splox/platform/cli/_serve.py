"""Run the platform."""

import json
import logging
import signal
import socket
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from splox.cli import json_option, print_json, print_text
from splox.machine import listener_url, open_listener
from splox.runtime._extra import require_platform

from ._options import database_option

if TYPE_CHECKING:
    from uvicorn import Server


@click.command()
@click.option("--host", metavar="HOST", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", metavar="PORT", default=8700, show_default=True, type=click.IntRange(0, 65535), help="0 takes a free one."
)
@click.option("--config", type=click.Path(path_type=Path), help="Default: platform.yaml in SPLOX_HOME.")
@database_option
@json_option
def serve(host: str, port: int, config: Path | None, database: str | None, as_json: bool) -> None:
    """Serve the API and the page. Several of these can share one database.

    It speaks plain HTTP, and exits 0 on SIGTERM.
    """
    require_platform()
    from .._app import build_app, server_for
    from .._settings import load_settings

    settings = load_settings(database=database, config=config)
    with open_listener(host, port) as listener:
        server = server_for(build_app(settings))
        url = listener_url(listener, host)
        if as_json:
            print_json({"url": url, "providers": list(settings.providers)})
        else:
            print_text(url)
            print_text(f"Serving. Model providers: {', '.join(settings.providers) or 'none'}.", err=True)
        _run(server, listener)


@click.command(hidden=True)
@click.option("--port", default=8700, type=click.IntRange(0, 65535))
def local(port: int) -> None:
    """The platform's half of `splox up`. It prints the local person's and machine's tokens, as a line of JSON."""
    from splox import guard

    from .._app import build_app, server_for
    from .._apps import read_apps_file
    from .._local import set_up_local
    from .._settings import load_settings

    settings = load_settings()
    guard.require_person(settings.machine, "start a platform")
    with open_listener("127.0.0.1", port) as listener:
        token, login = set_up_local(settings, settings.machine.environ.get("SPLOX_MACHINE_TOKEN", ""))
        server = server_for(build_app(replace(settings, own_machine=login.machine_id)))
        url = listener_url(listener, "127.0.0.1")
        variables = [provider.key_variable for provider in settings.config.providers.values()]
        variables += [
            app.client.secret_variable for app in read_apps_file(settings.machine).apps.values() if app.client
        ]
        person = {"user_token": token, "page": f"{url}/#token={token}"}
        click.echo(json.dumps({"url": url, **dict(login), **person, "secret_variables": [*filter(None, variables)]}))
        _run(server, listener)


def _run(server: "Server", listener: socket.socket) -> None:
    faults = logging.StreamHandler()
    faults.setLevel(logging.ERROR)
    logging.getLogger("uvicorn").addHandler(faults)
    # uvicorn raises the signal again once it has shut down, and an orderly end is no failure.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with suppress(KeyboardInterrupt):
        server.run([listener])
