"""What an evaluation is held to besides each case's threshold: the checks that make CI fail."""

from collections.abc import Iterator
from typing import NamedTuple

from .._results.figures import Usage
from .._results.schema import Summary
from . import text


class Gate(NamedTuple):
    name: str
    problem: str | None


def gates(summary: Summary) -> Iterator[Gate]:
    suite, everything = summary.suite, summary.comparisons
    versions = [one for one in everything if one.of == "version"]
    worth = [one for one in everything if one.of == "plugin"] or [one for one in everything if one.of == "skill"]

    def where(name: str) -> str:
        return f"{name[0].upper()}{name[1:]}: " if len(everything) > 1 else ""

    for one in versions:
        name = text.compared(summary, one)
        delta = text.estimate(one.delta, one.delta_interval, signed=True)
        yield Gate(f"no regression in {name}", f"Regressed: {name} hurts, {delta}." if one.verdict == "hurts" else None)
    for one in worth or versions if suite.min_delta is not None else ():
        name, least, problem = text.compared(summary, one), suite.min_delta or 0, None
        if one.delta_interval is None:
            problem = f"{where(name)}There is no delta to hold against --min-delta."
        elif (low := one.delta_interval[0]) < least:
            problem = f"{where(name)}The delta may be as low as {low:+.3f}, and --min-delta is {least:g}."
        yield Gate(f"{where(name)}delta is at least {least:g}", problem)
    for one in versions or worth if suite.max_token_growth is not None else ():
        name, most = text.compared(summary, one), suite.max_token_growth or 0
        problem = token_excess(one.usage, one.baseline_usage, most)
        yield Gate(f"{where(name)}tokens grow by at most {most:g}%", problem and where(name) + problem)


def token_excess(now: Usage | None, before: Usage | None, most_percent: float) -> str | None:
    """Return how tokens miss `--max-token-growth`, or None."""
    if not (now and before and now.tokens and before.tokens):
        return "There are no counts of tokens to hold against --max-token-growth."
    if round(100 * (now.tokens / before.tokens - 1), 6) <= most_percent:
        return None
    return f"{text.tokens(now, before)}, and --max-token-growth is {most_percent:g}%."
