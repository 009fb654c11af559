"""What the operator's commands share."""

import click

database_option = click.option(
    "--database",
    metavar="URL",
    help="A postgresql:// URL or an SQLite file. Default: SPLOX_PLATFORM_DATABASE, else platform.db in SPLOX_HOME.",
)
