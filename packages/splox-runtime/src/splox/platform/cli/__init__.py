"""`splox platform`: the operator's commands."""

import click

from ._serve import local, serve
from ._user import user


@click.group(commands=[local, serve, user])
def platform() -> None:
    """Run the server that machines link to.

    Start with: splox platform user add NAME; splox platform serve
    """
