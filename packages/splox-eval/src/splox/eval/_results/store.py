"""The folder of one evaluation. Runs go to disk as they finish: a kill loses none, and memory holds none."""

from __future__ import annotations

import os
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from pydantic import Field, ValidationError

from agent_plugins.documents import replacing, write_atomic
from splox.machine import InputError, file_lock

from .plan import PLAN_FILE, RUNS_FILE, Job, Plan
from .record import Record, read_stored
from .schema import PartialReason, RunResult

_MISSING = -1


class Entry(Record):
    """A line of the runs file."""

    case: str
    arm: str
    run: RunResult

    @property
    def job(self) -> Job:
        return Job(self.case, self.arm, self.run.number)


class Finished(Entry):
    """All that a run hands back."""

    transcript: str = ""
    mock_recordings: dict[str, str] = Field(default_factory=dict)
    stop: PartialReason | None = None
    """Set when this run's error means that no other need be tried."""


def trace_path(job: Job) -> str:
    return f"transcripts/{job.stem}.jsonl"


@dataclass
class _Column:
    offsets: array[int]
    scored: bytearray


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.spent = 0.0
        self._columns: dict[tuple[str, str], _Column] = defaultdict(lambda: _Column(array("q"), bytearray()))
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            self._file: IO[bytes] = stack.enter_context((folder / RUNS_FILE).open("a+b"))
            try:
                stack.enter_context(file_lock(folder / RUNS_FILE, wait=False))
            except BlockingIOError:
                raise InputError(f"Another process is still writing {folder}. Let it finish, or stop it.") from None
            self.close = stack.pop_all().close
        self._file.seek(0)
        end = 0
        for text in self._file:
            if not text.endswith(b"\n"):
                self._file.truncate(end)  # the process was killed in the middle of this line
                break
            with suppress(ValidationError):  # a damaged line's run is made again
                self._note(Entry.model_validate_json(text), end)
            end += len(text)

    def keep_plan(self, plan: Plan) -> None:
        write_atomic(self.folder / PLAN_FILE, plan.model_dump_json(indent=2) + "\n")

    def add(self, finished: Finished) -> None:
        files = {f"mock-recordings/{name}": text for name, text in finished.mock_recordings.items()}
        for name, text in {trace_path(finished.job): finished.transcript, **files}.items():
            if ".." in Path(name).parts:
                raise ValueError(f"{name} would lie outside the results")
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
        offset = self._file.seek(0, os.SEEK_END)  # the line comes last, as it is what makes the run finished
        self._file.write(finished.model_dump_json(include=set(Entry.model_fields)).encode() + b"\n")
        self._file.flush()
        self._note(finished, offset)

    def _note(self, entry: Entry, offset: int) -> None:
        column, number = self._columns[entry.case, entry.arm], entry.run.number
        while len(column.offsets) < number:
            column.offsets.append(_MISSING)
            column.scored.append(False)
        column.offsets[number - 1], column.scored[number - 1] = offset, entry.run.score is not None
        self.spent += entry.run.cost_usd + entry.run.judge_cost_usd

    def has_score(self, job: Job) -> bool:
        return self._columns[job.case, job.arm].scored[job.number - 1 : job.number] == b"\x01"

    def run(self, job: Job) -> RunResult | None:
        return next(self._read(self._columns[job.case, job.arm].offsets[job.number - 1 : job.number]), None)

    def runs(self, case: str, arm: str) -> Iterator[RunResult]:
        return self._read(self._columns[case, arm].offsets)

    def _read(self, offsets: Iterable[int]) -> Iterator[RunResult]:
        with (self.folder / RUNS_FILE).open("rb") as file:  # so that a closed store can still be read
            for offset in (offset for offset in offsets if offset != _MISSING):
                file.seek(offset)
                yield Entry.model_validate_json(file.readline()).run

    def write(self, name: str, pieces: Iterable[str]) -> None:
        """Write a report, all or nothing, without holding it in memory."""
        with replacing(self.folder / name) as file:
            file.writelines(piece.encode(errors="replace") for piece in pieces)


def read_plan(folder: Path) -> Plan:
    return read_stored(Plan, folder / PLAN_FILE, "the plan of an evaluation")


def latest(results: Path, package: str | None) -> Path:
    """The evaluation of `package` that was last begun or resumed. Its folder may have any name."""
    for path in sorted(results.glob(f"*/{PLAN_FILE}"), key=lambda path: (path.stat().st_mtime_ns, path), reverse=True):
        if read_plan(path.parent).options.package == package:
            return path.parent
    raise InputError(f"There is no evaluation to resume in {results}. Run the command without --resume.")
