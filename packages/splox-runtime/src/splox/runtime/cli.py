"""The commands `up` and `login`. What is slow to import is imported when they run."""

import socket
import time

import click

from splox.cli import json_option, print_json, print_text


@click.command()
@click.option(
    "--port", metavar="PORT", default=8700, show_default=True, type=click.IntRange(0, 65535), help="0 takes a free one."
)
@json_option
def up(port: int, as_json: bool) -> None:
    """Start a platform on loopback and this machine's daemon, and print the address of the page.

    They end together, and open turns go on at the next start. Meanwhile `splox run --remote` sends turns to them.
    """
    from splox import guard
    from splox.machine import current

    from ._daemon import process
    from ._daemon.up import run_both
    from ._extra import require_platform

    guard.require_person(current(), "start a platform")
    require_platform()

    def announce(url: str, page: str) -> None:
        if as_json:
            print_json({"url": url, "page": page})
        else:
            print_text(page)
            print_text("Open that address: it signs you in. Ctrl-C stops Splox.", err=True)

    process.set_up()
    process.run_and_exit(lambda: run_both(port, announce))


@click.command()
@click.argument("url")
@click.option("--name", metavar="NAME", help="What the page calls this machine. Default: its host name.")
@json_option
def login(url: str, name: str | None, as_json: bool) -> None:
    """Enrol this machine with the platform at URL, by a code that you confirm on its page.

    A second login keeps the machine and its chats, so on a copy of a machine delete SPLOX_HOME/machine.json first.

    \b
        splox login https://splox.example.com
        python -m splox.runtime
    """
    from splox import guard
    from splox.machine import current

    from ._link.enrolment import Enrolment, platform_url, token_for, write_enrolment
    from ._remote.client import Platform

    guard.require_person(current(), "enrol a machine")
    platform = Platform(platform_url(url), wait_seconds=0)
    with platform.http:
        code = platform.request("POST", "/enrolments", {"name": name or socket.gethostname()})
        print_text(f"Open {code['confirm_url']} and confirm the code {code['code']}.", err=True)
        known = token_for(current(), platform.url)  # by which the platform keeps this machine, and its chats
        platform.http.headers.update({"Authorization": f"Bearer {known}"} if known else {})
        while not (machine := platform.request("POST", "/enrolments/claim", {"secret": code["secret"]})):
            time.sleep(code["interval"])
    write_enrolment(current(), Enrolment(platform.url, machine["machine_id"], machine["machine_token"]))
    if as_json:
        print_json({"url": platform.url, "machine_id": machine["machine_id"]})
    else:
        print_text("This machine is enrolled. Start its daemon with: python -m splox.runtime")
