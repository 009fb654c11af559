"""`splox plugin eval`, with its subcommands."""

from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from splox.cli import json_option, print_text

from . import shared
from .compare import compare
from .improve import improve
from .init import init
from .triggers import triggers


@click.command()
@click.argument("path", type=shared.EXISTING, required=False)
@click.option("--database-url", metavar="URL", required=True, help="The Postgres database that the evaluation uses.")
@shared.yes
@shared.trust_plugin
@shared.allow_effects
@shared.against
def worker(database_url: str, **options: Any) -> None:
    """Make the runs that evaluations with --database-url queue, until stopped.

    PATH is this machine's copy of the plugin, where it lies elsewhere than on the machine that evaluates. A worker
    asks nothing, so give it the evaluation's --yes, --trust-plugin, --allow-effects and path for --against too.

    URL is postgresql://USER@HOST/DATABASE, and not that of a transaction pooler. Put the password in PGPASSWORD or
    ~/.pgpass.
    """
    from .._results.plan import Options
    from .evaluate import load_workers

    load_workers().work(database_url, Options(**options), lambda message: print_text(message, err=True))


_SUBCOMMANDS = (init, triggers, improve, compare, worker)


class _WithSubcommands(click.Command):
    """A command that takes a path, and yet has subcommands. A folder that is named like one is written `./init`."""

    def make_context(
        self, info_name: str | None, args: list[str], parent: click.Context | None = None, **extra: Any
    ) -> click.Context:
        for command in _SUBCOMMANDS:
            if args[:1] == [command.name]:
                return command.make_context(f"{info_name} {command.name}", args[1:], parent, **extra)
        return super().make_context(info_name, args, parent, **extra)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(str(one.name), one.get_short_help_str(80)) for one in _SUBCOMMANDS])


def _complete_path(ctx: click.Context, param: click.Parameter, typed: str) -> list[CompletionItem]:
    """A shell offers either words or files, so the subcommands are offered where no file starts like them."""
    words = [CompletionItem(one.name) for one in _SUBCOMMANDS if str(one.name).startswith(typed)]
    return words if words and not any(Path().glob(f"{typed}*")) else shared.PATH.shell_complete(ctx, param, typed)


@click.command("eval", cls=_WithSubcommands)
@click.argument("path", type=shared.PATH, required=False, shell_complete=_complete_path)
@shared.package
@click.option("--cases", "--case", metavar="GLOB", multiple=True, help="Only the cases named like this.")
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="Only the cases with this tag.")
@shared.runs
@click.option(
    "--threshold", metavar="X", type=shared.Number(0, 1), help="The score that each case must reach.  [default: 1]"
)
@click.option(
    "--min-delta", metavar="X", type=shared.Number(-1, 1), help="Fail if the delta on these cases may be lower."
)
@shared.max_token_growth
@shared.client
@shared.model
@shared.judge_model
@click.option(
    "--ablate",
    metavar="SKILL",
    multiple=True,
    callback=shared.distinct,
    help="Add an arm without this skill, or with `all` one for each. May be repeated.",
)
@shared.against
@click.option(
    "--ablation",
    type=click.Choice(["none", "with-without"]),
    help="With none, no arm lacks the plugin, and --min-delta holds for --against.",
)
@shared.concurrency
@shared.max_cost
@shared.record
@shared.replay
@click.option("--resume", is_flag=True, help="Go on with the latest evaluation, or that in --output-dir.")
@click.option("--database-url", metavar="URL", help="Leave the runs to workers on this Postgres database.")
@click.option(
    "--scaffold/--no-scaffold", help="Run a trusted suite's scaffolds unconfined, or run none.  [default: confined]"
)
@shared.yes
@shared.trust_plugin
@shared.allow_effects
@shared.add
@click.option("--mocks", type=click.Choice(["record", "off"]), help="With off, no server is mocked.")
@shared.eval_dir
@shared.output_dir
@click.option("--check", is_flag=True, help="Only check the suite and list its cases. No code runs.")
@json_option
def evaluate(
    output_dir: Path | None, resume: bool, database_url: str | None, check: bool, as_json: bool, **options: Any
) -> None:
    """Run a plugin's cases with it and without it, and say what it is worth.

    PATH is a plugin's folder, or its built wheel, for which the suite is that of the project around it or else of the
    current folder. With neither PATH nor --package, the tree's own evals/ run, in one arm.

    Exits with 1 when a bound is missed or an --against version is shown to be better, and with 2 when the suite is
    invalid or a run has no score. After Ctrl-C (130) or SIGTERM (143), the partial result is written.
    """
    from . import evaluate as _command

    given = shared.given(options)
    with shared.exit_2():
        if check:
            return _command.check(given, as_json=as_json)
        raise SystemExit(
            _command.evaluate(given, output=output_dir, resume=resume, database_url=database_url, as_json=as_json)
        )
