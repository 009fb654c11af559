import shutil

import pytest

from tests.splox_eval.suites import (
    RIGHT,
    SAMPLES,
    Evaluated,
    add_case,
    is_judging,
    once,
    refusal,
    trying_plugin,
    verdict,
    write,
)
from tests.support.model import Fault, by_step, call
from tests.support.sandbox import needs_sandbox


@pytest.fixture
def offline(model, monkeypatch):
    def go():
        for name in model.env:
            monkeypatch.delenv(name)
        model.requests.clear()

    return go


def scores(evaluated):
    return {arm: [run["score"] for run in runs] for arm, runs in evaluated.cases[0]["arms"].items()}


@pytest.mark.slow
def test_a_recording_replays_elsewhere_with_no_key_and_real_tools(plugin, model, offline, tmp_path):
    graders = {
        "wrote": {"type": "file_exists", "path": "answer.md"},
        "kind": {"type": "llm", "criteria": "Kind.", "focus": "trace"},
    }
    add_case(plugin, graders=graders, runs=2)
    write(plugin, {"skills/refunds/notes.md": "The skill's folder is named in what the tool returns."})
    writes = by_step(
        [call("skill", skill="refunds"), call("compute_exec", command="pwd")],
        lambda request: call("write_file", path=f"{request.results[1].strip()}/answer.md", content="30 days"),
        "Done",
    )
    model.script(
        lambda request: verdict(True) if is_judging(request) else writes(request) if "skill" in request.tools else "No"
    )
    recorded = Evaluated(plugin, "--record", plugin / "evals/recording", "--model", "openai-chat:gpt-4o")

    offline()
    moved = shutil.move(plugin, tmp_path / "elsewhere")
    replayed = Evaluated(moved, "--replay", moved / "evals/recording")
    assert scores(replayed) == scores(recorded) == {"with": [1, 1], "without": [0.5, 0.5]}
    assert (replayed.code, replayed.result["costUsd"], replayed.result["replayed"], model.requests) == (0, 0, True, [])
    assert replayed.result["suite"] == recorded.result["suite"] | {
        key: replayed.result["suite"][key] for key in ("root", "plugins")
    }
    assert replayed.run["inputTokens"] == recorded.run["inputTokens"]


def test_a_request_that_changed_fails_clearly(plugin, model, offline, tmp_path):
    add_case(plugin)
    model.script(by_step(call("skill", skill="refunds"), "30 days"))
    once(plugin, "--record", tmp_path / "tape")
    offline()
    skill = plugin / "skills/refunds/SKILL.md"
    skill.write_text(skill.read_text().replace("Do refunds.", "Refuse refunds."))
    changed = once(plugin, "--replay", tmp_path / "tape")
    assert (changed.code, changed.run["score"]) == (2, None)
    assert "it had 'result of skill: Do refunds.', and now has 'result of skill: Refuse refunds.'" in changed.stderr

    assert (
        "was not recorded"
        in Evaluated(plugin, "--replay", tmp_path / "tape", "--runs", 1).cases[0]["arms"]["without"][0]["error"]
    )
    assert "recorded with openai-chat:scripted" in refusal(
        plugin, "--replay", tmp_path / "tape", "--model", "openai:gpt-4o"
    )
    assert "holds no recording" in refusal(plugin, "--replay", tmp_path / "nothing")
    assert "a folder of their own" in refusal(plugin, "--record", plugin)


def test_a_replay_makes_as_many_runs_as_were_recorded(plugin, model, offline, tmp_path):
    add_case(plugin, runs=3)
    model.script(by_step("30 days"))
    once(plugin, "--record", tmp_path / "tape")
    offline()
    replayed = Evaluated(plugin, "--replay", tmp_path / "tape", "--ablation", "none")
    assert (replayed.code, scores(replayed)["with"]) == (0, [1])


def test_a_recording_of_some_cases_does_not_relabel_the_others(plugin, model, offline, tmp_path):
    add_case(plugin)
    add_case(plugin, "judged", graders={"kind": {"type": "llm", "criteria": "Kind."}})
    model.script(lambda request: verdict(True) if is_judging(request) else "30 days")
    once(plugin, "--record", tmp_path / "tape", "--judge-model", "openai-chat:judge")
    again = ("--record", tmp_path / "tape", "--cases", "window")
    assert "with openai-chat:scripted, not openai-chat:new" in refusal(plugin, *again, "--model", "openai-chat:new")
    once(plugin, *again)
    offline()
    replayed = once(plugin, "--replay", tmp_path / "tape")
    assert (replayed.code, replayed.result["suite"]["judgeModel"]) == (0, "openai-chat:judge")


def test_results_that_lie_in_the_plugin_are_warned_of(plugin, model):
    add_case(plugin)
    model.script(by_step("30 days"))
    assert "another evaluation" not in once(plugin, "--output-dir", plugin / "first").stderr
    assert "another evaluation" not in once(plugin, "--output-dir", plugin / "first", "--resume").stderr
    assert f"{plugin / 'first'} holds the results of another evaluation" in once(plugin).stderr


def test_no_secret_is_stored(plugin, model, monkeypatch, tmp_path):
    key = "an-unusual-value-for-a-key"
    monkeypatch.setenv("OPENAI_API_KEY", key)
    case = add_case(plugin, graders={"kind": {"type": "llm", "criteria": "Kind."}})
    write(case, {"case.yaml": "context: {add_dirs: [in]}", "in/notes": f"{key} and ghp_{'x' * 30}"})
    model.script(call("read_file", path="in/notes"), f"I found {key}", verdict(True, key), verdict(True))
    evaluated = once(plugin, "--record", tmp_path / "tape")
    assert " and " in model.requests[1].results[0]
    recorded = "".join(path.read_text() for path in (tmp_path / "tape").rglob("*.json"))
    assert "I found ***" in recorded
    assert "ghp_x" not in recorded
    assert key not in recorded + "".join(path.read_text() for path in evaluated.folder.rglob("*.*"))


@pytest.mark.slow
def test_a_run_that_timed_out_replays_as_it_went(plugin, model, offline, tmp_path):
    once_only = by_step(["30 days", call("skill", skill="refunds")], lambda request: model.closing.wait())
    add_case(plugin, graders={"right": RIGHT})
    model.script(by_step("Warm, so that the timeout is not spent on imports."))
    once(plugin)
    add_case(plugin, timeout_seconds=3)
    model.script(once_only)
    recorded = once(plugin, "--record", tmp_path / "tape").run
    offline()
    replayed = once(plugin, "--replay", tmp_path / "tape").run
    assert (
        (replayed["score"], replayed["error"]) == (recorded["score"], recorded["error"]) == (1, "timed out after 3 s")
    )


def test_the_stored_sample_opens(tmp_path):
    from pydantic_ai import ModelRequest
    from pydantic_ai.models import ModelRequestParameters

    from splox.eval._models.recording import Recording, RunRecording

    assert Recording.read(SAMPLES / "recording").model == "openai-chat:scripted"
    tape = RunRecording(SAMPLES / "recording/runs/window/with-1.json", {"SPLOX_RUN": tmp_path}, None, replaying=True)
    tape.load()
    request = ModelRequest.user_text_prompt("Where are we?", instructions="Be brief.")
    assert tape.answer([request], ModelRequestParameters()).text == f"In {tmp_path}/workspace."


def test_a_newer_recording_is_refused(plugin, tmp_path):
    add_case(plugin)
    assert "has version 2" in refusal(
        plugin, "--replay", write(tmp_path / "tape", {"recording.json": '{"version": 2}'})
    )


def test_recording_again_leaves_no_older_run_of_those_cases(plugin, model, tmp_path):
    def tapes():
        return sorted(path.relative_to(tape / "runs").as_posix() for path in tape.glob("runs/*/*"))

    tape = tmp_path / "tape"
    add_case(plugin, "a")
    add_case(plugin, "b")
    model.script(by_step("30 days"))
    Evaluated(plugin, "--record", tape, "--runs", 2, "--ablation", "none")
    once(plugin, "--record", tape, "--cases", "a")
    assert tapes() == ["a/with-1.json", "b/with-1.json", "b/with-2.json"]

    model.script(Fault(401, "no such key"))
    assert once(plugin, "--record", tape, "--cases", "b").code == 2
    assert len(tapes()) == 3


@pytest.mark.slow
@needs_sandbox
def test_the_sandboxs_note_on_a_denied_path_is_not_compared(tmp_path, model, home):
    add_case(crm := trying_plugin(tmp_path / "crm", "get"))
    model.script(by_step(call("crm__get", read=[f"{home}/notes"]), "30 days"))
    once(crm, "--record", tmp_path / "recording")
    assert "was kept from reading" in model.requests[-1].results[0]
    (home / "notes").unlink()
    assert once(crm, "--replay", tmp_path / "recording").code == 0
