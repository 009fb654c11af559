"""The result of `splox plugin eval improve`, and its words."""

from pathlib import Path
from typing import Literal

from .._reports import text
from .._reports.sheet import Block, Diff, Sheet
from .._reports.tables import Table
from .._results.record import Interval, Record
from .search import Outcome, Trial, Verdict
from .skill_text import Part

DIFF_FILE = "improve.diff"

_MEANINGS: dict[Verdict, str] = {
    "gain": "The new text does better on cases that neither the rewriting model nor the search has seen.",
    "no gain shown": "The held-out cases do not show that the new text is better.",
    "worse": "The new text does worse on the held-out cases.",
    "too few cases to tell": "Even a flawless text could show no gain on these held-out cases. Add harder ones.",
    "nothing better found": "No text beat the present one in the search, so the held-out cases were not run.",
    "stopped": "Nothing was judged on the held-out cases.",
}


class Candidate(Record):
    text: str
    score: float
    tokens_per_run: float

    @classmethod
    def of(cls, trial: Trial) -> "Candidate":
        return cls(text=trial.text, score=trial.score, tokens_per_run=round(trial.tokens, 1))


class HeldOut(Record):
    before: Candidate
    after: Candidate
    change: float
    interval: Interval
    """Across cases."""

    @classmethod
    def of(cls, outcome: Outcome) -> "HeldOut | None":
        if not (outcome.before and outcome.after and outcome.change):
            return None
        before, after, change = Candidate.of(outcome.before), Candidate.of(outcome.after), outcome.change
        return cls(before=before, after=after, change=change.value, interval=change.interval)


class ImproveResult(Record):
    schema_version: Literal[1] = 1
    skill: str
    part: Part
    file: Path
    verdict: Verdict
    rewritten_by: str
    searched_cases: list[str]
    held_out_cases: list[str]
    search: list[Candidate]
    """The first is the original. These scores were used for choosing, and prove nothing."""
    held_out: HeldOut | None
    diff: str | None
    written: bool
    cost_usd: float
    notes: list[str]
    warnings: list[str]


def improve_sheet(result: ImproveResult, evaluations: list[str]) -> Sheet:
    blocks: list[Block] = [Diff(result.diff)] if result.diff else []
    if result.search:
        scores = ", ".join(text.figure(one.score) for one in result.search[1:])
        first = f"On the {text.count(len(result.searched_cases), 'case')} of the search, the original scored"
        rewrites = f", and the rewrites by {result.rewritten_by} scored {scores}" if scores else ""
        blocks.append(f"{first} {text.figure(result.search[0].score)}{rewrites}.")
    if held := result.held_out:
        rows = [
            ["Score", text.figure(held.before.score), text.figure(held.after.score)],
            ["Tokens a run", f"{held.before.tokens_per_run:,.0f}", f"{held.after.tokens_per_run:,.0f}"],
            ["Characters", f"{len(held.before.text):,}", f"{len(held.after.text):,}"],
        ]
        blocks.append(Table([text.count(len(result.held_out_cases), "held-out case"), "Before", "After"], rows))
        bounds = text.interval(held.interval, signed=True)
        blocks.append(f"Held-out change {text.figure(held.change, signed=True)}, 95% interval across cases {bounds}.")
    kept = f", and {DIFF_FILE} beside the report has the new text" if result.diff else ""
    state = f"{result.file} was changed" if result.written else f"No file was changed{kept}"
    blocks.append(f"{result.skill}: {result.verdict}. {_MEANINGS[result.verdict]}")
    blocks.append(f"{state}. This cost {text.dollars(result.cost_usd)}.")
    title = f"The {'instructions' if result.part == 'body' else result.part} of {result.skill}"
    return Sheet(title, blocks, result.notes, result.warnings, {name: name for name in evaluations})
