"""`python -m splox.runtime`."""

from importlib import import_module
from pathlib import Path

import click

from splox.machine import InputError, current

from ._daemon import process
from ._link.builds import running_version, start_newest


@click.command("python -m splox.runtime", context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--database-url",
    metavar="URL",
    envvar="SPLOX_RUNTIME_DATABASE_URL",
    show_envvar=True,
    help="Keep turns in this Postgres, and share them with the machine's other workers. Default: SQLite in SPLOX_HOME.",
)
@click.option(
    "--turns",
    metavar="COUNT",
    type=click.IntRange(min=1),
    default=500,
    show_default=True,
    help="How many run at once, paused ones included.",
)
@click.option(
    "--workspace",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="Where agents work. Default: the tree.",
)
@click.option("--check", is_flag=True, help="Load this build, print its version and exit.")
def main(database_url: str | None, turns: int, workspace: Path | None, check: bool) -> None:
    """Link this machine to its platform, and run the turns that it is handed.

    It is named by SPLOX_API_URL, SPLOX_MACHINE_ID and SPLOX_MACHINE_TOKEN, or by what `splox login` wrote.

    \b
    Exit codes:
       0  SIGTERM or Ctrl-C, or another daemon took over
       1  the tree, the database or the platform's version is unusable
       2  the call or a setting is wrong
       3  the token was refused
      75  a new build is installed: start it again
    """
    if check:
        import_module("._daemon.main", __package__)
        click.echo(running_version())
        return

    async def serve() -> int:
        start_newest(current())
        if database_url and not database_url.startswith(("postgresql://", "postgres://")):
            raise InputError("The database's URL must start with postgresql://")
        from ._link.enrolment import find_enrolment

        enrolment = find_enrolment(current())
        from ._daemon.main import Daemon, Options

        return await Daemon(enrolment, Options(database_url, turns, workspace)).run()

    process.set_up()
    process.run_and_exit(serve)


if __name__ == "__main__":
    main(prog_name=main.name)
