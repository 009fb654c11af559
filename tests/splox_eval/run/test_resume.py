"""Evaluations that are killed, and workers that are."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from tests.splox_eval.suites import Evaluated, add_case, refusal, start, write
from tests.support.model import Fault, ScriptedModel, by_step
from tests.support.waiting import is_running, wait_until

ONE_ARM = ("--ablation", "none", "--runs", 1)


@pytest.fixture
def six_cases(plugin):
    for number in range(6):
        add_case(plugin, f"case-{number}", prompt=str(number))
    return plugin


def stalls_at(model, prompt):
    model.script(lambda request: model.closing.wait() and "" if request.prompt == prompt else "30 days")


@pytest.mark.slow
def test_a_killed_evaluation_goes_on_and_repeats_no_finished_run(six_cases, model):
    stalls_at(model, "3")
    with start(six_cases, *ONE_ARM, "-j", 1, stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: len(model.requests) == 4)
        assert "still writing" in refusal(six_cases, "--resume")
        process.kill()
    (folder,) = (six_cases / "evals/results").iterdir()
    with (folder / "runs.jsonl").open("a") as runs:
        runs.write('{"case": "case-3", "arm": "wi')

    model.script(by_step("30 days"))
    resumed = Evaluated(six_cases, "--resume")
    assert (resumed.code, resumed.folder, resumed.totals["casesPassed"]) == (0, folder, 6)
    assert [request.prompt for request in model.requests] == list("0123345")


@pytest.mark.slow
def test_a_large_evaluation_uses_more_cores_and_sigterm_leaves_a_partial_result(six_cases, model):
    model.script(*["30 days"] * 40, lambda request: model.closing.wait() and "")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with start(six_cases, "--runs", 20, "-j", 32, "--json", **pipes) as process:
        wait_until(lambda: len(model.requests) == 40 + 32)
        listing = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        helpers = [int(pid) for pid in listing.read_text().split()] if listing.exists() else None
        process.send_signal(signal.SIGTERM)
        output, said = process.communicate()
    result = json.loads(output)
    assert (process.returncode, result["partialReason"]) == (143, "interrupted")
    assert sum(arm["runs"] - arm["errors"] for arm in result["aggregates"]["arms"].values()) == 40
    assert "200 runs did not happen" in said
    assert "Traceback" not in said
    if helpers is not None and len(os.sched_getaffinity(0)) > 1:
        assert [is_running(pid) for pid in helpers] == [False]


def test_resuming_retries_errors_and_can_add_runs(plugin, model):
    add_case(plugin)
    model.script("30 days", Fault(400), by_step("30 days"))
    assert Evaluated(plugin, "--runs", 1, "-j", 1).code == 2
    (begun,) = (plugin / "evals/results").iterdir()
    older = write(begun.with_name("older"), {"evaluation.json": "{}"})  # by its name, it would come last
    os.utime(older / "evaluation.json", (0, 0))
    resumed = Evaluated(plugin, "--resume", "--runs", 2)
    assert (resumed.code, resumed.totals["errors"], len(model.requests)) == (0, 0, 5)
    assert [len(runs) for runs in resumed.cases[0]["arms"].values()] == [2, 2]


def test_runs_of_different_things_are_never_pooled(plugin, model, monkeypatch):
    add_case(plugin)
    assert "no evaluation to resume" in refusal(plugin, "--resume")
    model.script(by_step("30 days"))
    folder = Evaluated(plugin, *ONE_ARM).folder
    assert "holds an evaluation" in refusal(plugin, "--output-dir", folder)
    assert "--ablate differs" in refusal(plugin, "--resume", "--ablate", "refunds")
    assert "--tag differs" in refusal(plugin, "--resume", "--tag", "smoke")
    monkeypatch.setenv("SPLOX_MODEL", "openai-chat:another")
    write(plugin, {"skills/refunds/notes.md": "New."})
    assert "the plugin and the model changed" in refusal(plugin, "--resume")
    write(folder, {"evaluation.json": '{"version": 3}'})
    assert "has version 3" in refusal(plugin, "--resume")


@pytest.mark.slow
def test_a_worker_that_is_killed_or_stopped_loses_no_run(six_cases, model, postgres, monkeypatch):
    go_on = threading.Event()
    model.script(lambda request: go_on.wait() and "30 days")
    with ScriptedModel(lambda request: doomed_model.closing.wait() and "") as doomed_model:
        survivor = start("worker", "--database-url", postgres, stderr=subprocess.DEVNULL)
        monkeypatch.setenv("OPENAI_BASE_URL", doomed_model.url)
        killed, stopped = (start("worker", "--database-url", postgres, stderr=subprocess.DEVNULL) for _ in range(2))
        monkeypatch.delenv("OPENAI_API_KEY")  # the one who evaluates needs none
        with ThreadPoolExecutor() as pool:
            try:
                evaluating = pool.submit(Evaluated, six_cases, "--runs", 1, "-j", 2, "--database-url", postgres)
                wait_until(lambda: evaluating.done() or len(doomed_model.requests) + len(model.requests) == 3 * 2, 120)
                for doomed, ending in ((stopped, signal.SIGTERM), (killed, signal.SIGKILL)):
                    doomed.send_signal(ending)
                    doomed.wait(60)
                go_on.set()
                evaluated = evaluating.result(120)
            finally:
                for process in (killed, stopped, survivor):
                    process.kill()
                    process.wait()
    assert (evaluated.code, evaluated.totals["errors"], len(doomed_model.requests)) == (0, 0, 4)
    assert Counter(request.prompt for request in model.requests) == dict.fromkeys("012345", 2)
    assert len(list(evaluated.folder.glob("transcripts/*/*.jsonl"))) == 12


@pytest.mark.anyio
async def test_a_worker_with_another_checkout_makes_no_run(plugin, model):
    from splox.eval._results.plan import Job, Options
    from splox.eval._results.store import read_plan
    from splox.eval._run.postgres import _Worker

    add_case(plugin)
    model.script("30 days")
    with ThreadPoolExecutor() as pool:
        plan = read_plan(pool.submit(Evaluated, plugin, *ONE_ARM).result().folder)
    add_case(plugin, prompt="Another question")
    worker = _Worker(Options(), print)
    async with worker.stack:
        run = (await worker.run(plan, Job("window", "with", 1))).run
    assert (run.score, len(model.requests)) == (None, 1)
    assert "its copy of the suite" in run.error


@pytest.mark.slow
def test_a_database_that_cannot_be_used(postgres, monkeypatch):
    said = refusal("worker", "--database-url", postgres.replace("splox@", "nobody:hunter22@"))
    assert "The database cannot be used" in said
    assert "hunter22" not in said
    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute("CREATE DATABASE ascii ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0")
        connection.execute("CREATE USER guest")
    assert "-E UTF8" in refusal("worker", "--database-url", postgres.removesuffix("postgres") + "ascii")
    assert "Grant CREATE" in refusal("worker", "--database-url", postgres.replace("splox@", "guest@"))
    monkeypatch.setitem(sys.modules, "dbos", None)
    monkeypatch.delitem(sys.modules, "splox.eval._run.postgres")
    monkeypatch.delattr("splox.eval._run.postgres")
    assert "splox-eval[postgres]" in refusal("worker", "--database-url", postgres)
