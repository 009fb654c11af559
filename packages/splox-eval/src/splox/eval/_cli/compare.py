"""`splox plugin eval compare`."""

from pathlib import Path

import click

from splox.cli import json_option, print_json, print_table, print_text, warn

from . import shared


@click.command()
@click.argument("a", type=shared.EXISTING)
@click.argument("b", type=shared.EXISTING)
@shared.max_token_growth
@json_option
def compare(a: Path, b: Path, max_token_growth: float | None, as_json: bool) -> None:
    """Say whether result B regressed from result A, and exit with 1 if so.

    Each is a folder of results or its aggregate-result.json, ours or Claude Code's. B regressed if, with the plugin,
    the change's interval lies below zero for all shared cases or for one. The cases' intervals hold together at 95%.
    """
    from .._reports import text
    from .._reports.compare import compare

    found = compare(a, b, max_token_growth)
    for warning in found.warnings:
        warn(warning)
    if as_json:
        print_json(found.model_dump())
    else:
        rows = (
            [
                row.name + f" ({row.arm})" * bool(found.other_settings),
                f"{row.before:.2f}",
                f"{row.after:.2f}",
                text.estimate(row.change, row.interval, signed=True),
                text.interval(row.across_cases_interval, signed=True),
                "regressed" * row.regressed,
            ]
            for row in (*found.cases, found.overall, *found.other_settings)
        )
        print_table(["Case", "A", "B", "Change", "Tasks like these", ""], rows)
        click.echo()
        spent = (
            [
                one.arm,
                label,
                f"{run.tokens:,.0f}" if run.tokens else text.NOTHING,
                text.dollars(run.cost_usd),
                f"{run.seconds:.1f} s",
            ]
            for one in found.usage
            for label, run in (("A", one.before), ("B", one.after))
        )
        print_table(["Arm", "Result", "Tokens a run", "Cost a run", "Time a run"], spent)
        verdict = f"\nB against A: {found.verdict}{text.on(found.verdict_rests_on)}."
        first = next(one for one in found.usage if one.arm == found.overall.arm)
        is_counted = first.before.tokens and first.after.tokens  # Claude Code gives none
        print_text(f"{verdict} {text.tokens(first.after, first.before)}." if is_counted else verdict)
    for problem in found.problems:
        print_text(problem, err=True)
    raise SystemExit(int(found.regressed or bool(found.problems)))
