"""Check or run an evaluation, and print its result."""

import asyncio
import logging
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

import click

from splox.cli import print_json, print_table, print_text, warn
from splox.machine import InputError, current, importing, require_extra

from .._reports.files import PAGE_FILE, write_reports
from .._reports.terminal import Progress, show, show_notes
from .._results.aggregate import MAX_WARNINGS, Report
from .._results.plan import ADJUSTABLE, PLAN_FILE, Options, Plan
from .._results.schema import RESULT_FILE
from .._results.store import Store, latest, read_plan
from .._suite.evaluation import Evaluation, scratch_folder
from .._suite.target import find_target


def check(given: Mapping[str, Any], *, as_json: bool) -> None:
    with scratch_folder() as scratch, _keeping_stdout_clean():
        evaluation = Evaluation(Options(**given), scratch, running=False)
    cases: list[dict[str, Any]] = [
        {
            "name": setup.case.name,
            "prompt": setup.case.prompt,
            "runs": setup.runs,
            "arms": list(setup.machines),
            "tags": setup.case.settings.tags,
            "graders": [
                {**grader.model_dump(exclude_none=True), "scored": grader.name not in setup.indicators}
                for grader in setup.case.graders
            ],
        }
        for setup in evaluation.setups.values()
    ]
    for warning in evaluation.warnings:
        warn(warning)
    if as_json:
        return print_json({"cases": cases, "warnings": evaluation.warnings})
    rows = (
        [c["name"], c["runs"], len(c["arms"]), ", ".join(c["tags"]), ", ".join(g["name"] for g in c["graders"])]
        for c in cases
    )
    return print_table(["Case", "Runs", "Arms", "Tags", "Graders"], rows)


def evaluate(
    given: Mapping[str, Any], *, output: Path | None, resume: bool, database_url: str | None, as_json: bool
) -> int:
    """Run an evaluation with the options that were typed, and return the exit code."""
    with scratch_folder() as scratch:
        options, earlier = Options(**given), None
        if resume:
            output = output or latest(find_target(options, scratch, running=False).results, options.package)
            earlier = read_plan(output)
            options = _resumed(earlier, given)
        elif output and (output / PLAN_FILE).exists():
            raise InputError(f"{output} holds an evaluation. Go on with it by --resume, or give another folder.")
        if database_url and (options.record or options.replay):
            raise InputError("--record and --replay use a folder on one machine. Leave out --database-url.")
        evaluation = prepare(options, scratch, output)
        report = measure(evaluation, output, earlier=earlier, database_url=database_url)
    if as_json:
        with (report.store.folder / RESULT_FILE).open("rb") as document:
            for text in document:
                click.echo(text, nl=False)
    else:
        show(report)
    show_notes(report, evaluation.warnings)
    print_text(f"Report: {report.store.folder / PAGE_FILE}", err=as_json)
    if report.signal:
        return 128 + report.signal
    return 2 if report.summary.partial or report.summary.aggregates.errors else int(not report.summary.passed)


def prepare(options: Options, scratch: Path, output: Path | None = None) -> Evaluation:
    """Make an evaluation ready to be measured, and print its warnings."""
    if current().is_relayed:  # its calls would go to the gate outside, which knows nothing of mocks and refusals
        raise InputError("An evaluation cannot run in an agent's shell. Run it in a terminal, or pass --check.")
    if options.record and options.replay:
        raise InputError("Give --record or --replay, not both.")
    noted: list[str] = []
    with _keeping_stdout_clean(), _noting(noted):
        evaluation = Evaluation(options, scratch, output)
        asyncio.run(evaluation.try_code())
    for warning in evaluation.warnings:
        warn(warning)
    evaluation.warnings += noted
    return evaluation


def _resumed(earlier: Plan, given: Mapping[str, Any]) -> Options:
    for name, value in given.items():
        if name not in ADJUSTABLE and value != getattr(earlier.options, name):
            flag = next(one.opts[0] for one in click.get_current_context().command.params if one.name == name)
            raise InputError(f"{flag} differs from the evaluation that is resumed. Leave one of the two out.")
    # The stored plan may have come with a stranger's folder, so it allows nothing by itself.
    stored, typed = earlier.options, Options(**given)
    again = stored.rights_beyond(typed)
    options = stored.model_copy(update=given)
    if options.package and options.path and not (typed.package and typed.path):
        again.append(shlex.join([str(options.path), "--package", options.package]))
    folder = None if options.package else options.path
    if folder and stored.record and not typed.record and not stored.record.resolve().is_relative_to(folder):
        again.append(shlex.join(["--record", str(stored.record)]))
    if again:
        raise InputError(f"This evaluation began with {' '.join(again)}. To go on with it, give that again.")
    return options


def measure(
    evaluation: Evaluation, output: Path | None = None, *, earlier: Plan | None = None, database_url: str | None = None
) -> Report:
    """Make the runs and write the reports. Progress goes to stderr, and nothing to stdout."""
    with importing(), _keeping_stdout_clean():
        # Pydantic AI takes seconds to import, which a fault in the suite should not wait for.
        from .._models.recording import drop_older_runs
        from .._reports.summary import summarise
        from .._run.runner import Runner, identify, price_warnings
        from .._run.scheduler import Scheduler, make_plan

        workers = load_workers() if database_url else None
        plan = make_plan(evaluation, identify(evaluation), earlier)
        runner = None if workers else Runner(evaluation, plan.identity)
    for warning in price_warnings(evaluation, plan.identity):
        warn(warning)
    output = output or evaluation.target.results / plan.started_at.replace(":", "-").replace(".", "-")
    with closing(Store(output)) as store:
        store.keep_plan(plan)
        total = sum(not store.has_score(job) for job in evaluation.jobs())
        models = ", ".join(dict.fromkeys([plan.identity.model, *plan.identity.other_models.values()]))
        print_text(f"{total:,} runs to make with {models}{', replayed' * bool(plan.options.replay)}", err=True)
        progress = Progress(total, plan.options.concurrency)
        scheduler = Scheduler(evaluation, plan, store, progress)

        def say(message: str) -> None:
            progress.clear()
            print_text(message, err=True)

        try:
            with scheduler.interruptible(), _noting(evaluation.warnings), _keeping_stdout_clean():
                if runner:
                    scheduler.run_here(runner)
                elif workers:
                    workers.coordinate(scheduler, database_url, say)
        finally:
            progress.clear()
        if plan.options.record:
            drop_older_runs(plan.options.record, filter(store.has_score, evaluation.jobs()))
        report = summarise(scheduler)
        write_reports(report)
    return report


def _keeping_stdout_clean() -> AbstractContextManager[object]:
    """Trusted graders and hooks run in this process, and what they print is no part of the result."""
    return redirect_stdout(sys.stderr)


@contextmanager
def _noting(warnings: list[str]) -> Iterator[None]:
    """Add the block's warnings to the list. A server that does not start, say, explains a score."""

    class Noter(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if len(warnings) < MAX_WARNINGS:
                warnings.append(record.getMessage())

    logger, noter = logging.getLogger("splox"), Noter(logging.WARNING)
    logger.addHandler(noter)
    try:
        yield
    finally:
        logger.removeHandler(noter)


def load_workers() -> ModuleType:
    require_extra("--database-url", "splox-eval[postgres]", "dbos", "psycopg")
    from .._run import postgres

    return postgres
