"""`splox plugin eval triggers`."""

from pathlib import Path
from typing import Any

import click

from splox.cli import json_option
from splox.machine import InputError

from . import shared

queries = click.option(
    "--queries",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    help="Trigger queries, in place of the skills' own.",
)
among = click.option(
    "--among",
    metavar="PATH|NAME|all",
    multiple=True,
    callback=shared.paths_or_names,
    help="Rival skills: a folder, a package of this machine, or all of those. May be repeated.",
)


@click.command()
@click.argument("path", type=shared.EXISTING, required=False)
@shared.package
@queries
@among
@click.option("--min-precision", metavar="X", type=shared.Number(0, 1), help="Fail if a skill's precision is lower.")
@click.option("--min-recall", metavar="X", type=shared.Number(0, 1), help="Fail if a skill's recall is lower.")
@shared.client
@shared.model
@shared.runs
@shared.concurrency
@shared.max_cost
@shared.record
@shared.replay
@shared.yes
@shared.trust_plugin
@shared.allow_effects
@shared.eval_dir
@shared.output_dir
@json_option
def triggers(
    output_dir: Path | None, min_precision: float | None, min_recall: float | None, as_json: bool, **options: Any
) -> None:
    """Measure whether each skill loads when it should, and only then.

    PATH is a skill's or a plugin's folder. The queries come from evals/triggers.json beside each skill, and from the
    expected skills of its evals.json.

    Exits with 1 when --min-precision or --min-recall is missed, and 2 when a run could not be made.
    """
    from .._reports.sheet import new_output, present
    from .._results.plan import Options
    from .._suite.evaluation import scratch_folder
    from .._triggers.result import RUNS_FOLDER, triggers_result, triggers_sheet
    from .evaluate import measure, prepare

    chosen = Options(**shared.given(options), triggers=True, ablation="none")
    if not (chosen.path or chosen.package):
        raise InputError("Give the folder of a skill or a plugin, or a package's name with --package.")
    with shared.exit_2(), scratch_folder() as scratch:
        evaluation = prepare(chosen, scratch, output_dir)
        output = new_output(output_dir, evaluation.target.results, "triggers")
        report = measure(evaluation, output / RUNS_FOLDER)
        result = triggers_result(evaluation, report, min_precision, min_recall)
        present(triggers_sheet(result), result, output, as_json=as_json, shown=evaluation.warnings)
    raise SystemExit(128 + report.signal if report.signal else int(not result.passed) if result.complete else 2)
