"""From the `aggregate-result.json` of `splox plugin eval` to signed evidence."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from agent_plugins.documents import parse_json, read_text
from splox.guard import MeasuredFiles, result_fault, worth_in
from splox.machine import InputError

from .._signing.keys import Key
from .release import EVIDENCE, Evidence, Release

RESULT = "aggregate-result.json"

_MAX_BYTES = 256 * 2**20
_MAX_SETTINGS = 32


def sign_result(path: Path, release: Release, contents: Sequence[Path], key: Key) -> Evidence:
    """Sign an eval result for `release`. It must have been measured on one of `contents`, folders or a wheel."""
    if path.is_dir():
        path = _result_in(path)
    result = parse_json(read_text(path, limit=_MAX_BYTES), path).data
    if cause := _unfit(result):
        raise InputError(f"{path} cannot serve as evidence: {cause}.")
    try:
        suite, totals = result["suite"], result["aggregates"]
        low, high = map(float, totals["deltaInterval"])
        evidence = Evidence(
            digest=release.digest,
            delta=float(totals["meanDelta"]),
            low=low,
            high=high,
            model=str(suite["model"]),
            suite=str(suite["digest"]),
            cases=int(totals["casesTotal"]),
            runs=sum(int(arm["runs"]) for arm in totals["arms"].values()),
            measured_at=str(result["startedAt"]),
            worth=worth_in(result),
            key=key.public,
        )
        is_measured = any(MeasuredFiles(content).match(result, path) for content in contents)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"{path} is not as `splox plugin eval` wrote it: {error} is missing or wrong.") from None
    if not is_measured:
        what = "the plugin as it is now" if contents[0].is_dir() else f"the wheel itself, {contents[0].name}"
        raise InputError(
            f"{path} was measured on other files than those of {release.name} {release.version}, or on only some of "
            f"its cases. Run `splox plugin eval` again on {what}."
        )
    if fault := fault_of(evidence):
        raise InputError(f"{path} cannot serve as evidence: {fault}.")
    return replace(evidence, signature=key.sign(EVIDENCE, evidence.claim))


def fault_of(evidence: Evidence) -> str | None:
    worth = evidence.worth
    figures = [(evidence.low, evidence.delta, evidence.high), *((each.low, each.delta, each.high) for each in worth)]
    if not all(-1 <= low <= delta <= high <= 1 for low, delta, high in figures):
        return "the delta must lie within its interval, and that between -1 and 1"
    if not 0 < evidence.cases <= evidence.runs < 10**9 or not all(0 < each.cases <= evidence.cases for each in worth):
        return "it needs a scored run for each case"
    if not all(0 <= tokens < 10**12 for each in worth for tokens in (each.tokens, each.tokens_without)):
        return "its counts of tokens cannot be right"
    if len(worth) > _MAX_SETTINGS:
        return f"it has over {_MAX_SETTINGS} pairs of a client and a model, which is the limit"
    names = (text for each in worth for text in (each.client, each.client_version, each.model))
    if not all(
        len(text) <= 200 and text.isprintable()
        for text in (evidence.model, evidence.suite, evidence.measured_at, *names)
    ):
        return "its clients, models, suite and time must be plain text of at most 200 characters"
    return None


def _unfit(result: object) -> str | None:
    match result:
        case {"aggregates": {"meanDelta": int() | float(), "deltaInterval": [_, _]}}:
            return result_fault(result)
    return result_fault(result) or "it has no delta. Evaluate with and without the plugin"


def _result_in(folder: Path) -> Path:
    """Return the folder's own result or, as in `evals/results`, that of its latest subfolder."""
    own = folder / RESULT
    return own if own.exists() else max(folder.glob(f"[0-9]*/{RESULT}"), default=own)
