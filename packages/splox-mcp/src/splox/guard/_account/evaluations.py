"""Check that a result of `splox plugin eval` is evidence for a plugin: for these files, and for its whole suite."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from .eval_digest import measured_digest

_RESULTS = "evals/results"


@dataclass(frozen=True, kw_only=True)
class Worth:
    """How much a plugin raised the score in one client with one model, from -1 to 1.

    `low` and `high` bound that on tasks like those of its suite: they are the interval across cases.
    """

    client: str
    client_version: str
    model: str
    delta: float
    low: float
    high: float
    cases: int
    tokens: int
    """Of a run with the plugin."""
    tokens_without: int


def worth_in(result: Mapping[str, Any]) -> tuple[Worth, ...]:
    """Return a parsed result's worth in each client and model. One from before the interval across cases has none.

    Raises `LookupError`, `TypeError`, `ValueError` or `OverflowError` if it is damaged.
    """
    arms, found = {arm["name"]: arm for arm in result.get("arms", ())}, []
    for one in result.get("comparisons", ()):
        if one["of"] == "plugin" and one["cases"]:
            arm, (low, high) = arms[one["arm"]], one["acrossCasesInterval"]
            worth = Worth(
                client=str(arm["client"]),
                client_version=str(arm["clientVersion"]) if "clientVersion" in arm else "",
                model=str(arm["model"]),
                delta=float(one["delta"]),
                low=float(low),
                high=float(high),
                cases=int(one["cases"]),
                tokens=round(one["usage"]["tokens"]),
                tokens_without=round(one["baselineUsage"]["tokens"]),
            )
            found.append(worth)
    return tuple(found)


def result_fault(result: object) -> str | None:
    """Return why a parsed `aggregate-result.json` is no evidence for any plugin, or None."""
    match result:
        case {"schemaVersion": int(version)} if version > 1:
            return f"it has version {version}. Upgrade Splox to read it"
        case {"partial": True}:
            return "the evaluation stopped early. Let it finish"
        case {"replayed": True}:
            return "it replays recorded answers. Run it against a model"
        case {"suite": {"ablatedSkill": str(skill)}}:
            return f"it measures the skill {skill}, and not the whole plugin"
        case {"suite": {"triggers": True}}:
            return "it tests which skill loads, and not what the plugin is worth"
        case {"suite": {"filtered": True}}:
            return "it ran only some of the suite's cases. Run it without --case, --tag or a case's path"
        case {"aggregates": {"errors": int(errors)}} if errors:  # the runs that are left may be the easy ones
            return f"{errors:,} of its runs ended in an error, and got no score. Retry those with --resume"
        case {"schemaVersion": 1}:
            return None
    return "it is not the aggregate-result.json of `splox plugin eval`"


class MeasuredFiles:
    """A plugin's folder or wheel, to compare results with. It is hashed once for all of them."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._digests: dict[frozenset[str], str] = {}

    def match(self, result: Mapping[str, Any], place: Path) -> bool:
        """Whether the result, which was read from `place`, is of these files and left out none of their cases."""
        suite, cases = result["suite"], [PurePosixPath(case["dir"]) for case in result["cases"]]
        measured = {plugin["digest"] for plugin in suite["plugins"]}
        if not self._path.is_dir():
            return self._digest(frozenset()) in measured
        # The digest leaves out the suite and the results.
        skipped, root, output = {_RESULTS}, self._path.resolve(), place.resolve().parent
        if output.is_relative_to(root) and not output.is_relative_to(root / _RESULTS):
            skipped.add(output.relative_to(root).as_posix())
        if "filtered" in suite:
            return self._digest(frozenset({*skipped, suite["dir"]})) in measured
        return any(  # an older result says neither where its suite lies, nor whether all of it ran
            self._digest(frozenset({*skipped, folder.as_posix()})) in measured and self._ran_all(folder, cases)
            for folder in cases[0].parents[:-1]
        )

    def _digest(self, without: frozenset[str]) -> str:
        if without not in self._digests:
            self._digests[without] = measured_digest(self._path, without)
        return self._digests[without]

    def _ran_all(self, suite: PurePosixPath, ran: list[PurePosixPath]) -> bool:
        files = (path for name in ("case.yaml", "prompt.md") for path in (self._path / suite).rglob(name))
        cases = (PurePosixPath(path.relative_to(self._path).as_posix()) for path in files)
        done = [*ran, suite / "results", suite / "mocks"]
        return all(any(map(case.is_relative_to, done)) for case in cases)
