from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentnode_sdk import AgentNodeClient
from agentnode_sdk.planner import plan_and_run, plan_task
from splox import guard
from tests.splox_registry.agentnode.packs import write_pack

PDF = "pdf_extraction", {"file_path": "report.pdf"}, False
SUMMARY = "text_summarization", {}, True


@pytest.mark.parametrize(
    ("task", "steps"),
    [
        ("extract text from report.pdf then summarize", [PDF, SUMMARY]),
        ("Read report.pdf, and then summarise it.", [PDF, SUMMARY]),
        (
            "read report.pdf→summarize after that translate it into Brazilian Portuguese",
            [PDF, SUMMARY, ("text_translation", {"target_language": "Brazilian Portuguese"}, True)],
        ),
        ("search for AI news afterwards summarize", [("web_search", {"query": "AI news"}, False), SUMMARY]),
        ("search for how to translate node.js", [("web_search", {"query": "how to translate node.js"}, False)]),
        ("count the words in 'now and then'", [("word_counting", {"text": "now and then"}, False)]),
        ('extract text from "My Réport.PDF"', [("pdf_extraction", {"file_path": "My Réport.PDF"}, False)]),
        ("summarize report.pdf", [PDF, SUMMARY]),
        ("open and read page 2 of a.pdf", [("pdf_extraction", {"file_path": "a.pdf", "pages": "2"}, False)]),
        (
            "summarize pages 2 to 4 and 7 of a.pdf",
            [("pdf_extraction", {"file_path": "a.pdf", "pages": "2-4,7"}, False), SUMMARY],
        ),
        ("count the words in a.markdown", [("word_counting", {"file_path": "a.markdown"}, False)]),
        (
            "translate https://example.com to german",
            [
                ("webpage_extraction", {"url": "https://example.com"}, False),
                ("text_translation", {"target_language": "german"}, True),
            ],
        ),
        ("read then.pdf", [("pdf_extraction", {"file_path": "then.pdf"}, False)]),
        (
            "fetch https://example.com/a-then-b.",
            [("webpage_extraction", {"url": "https://example.com/a-then-b"}, False)],
        ),
        (
            "translate go to bed to french",
            [("text_translation", {"text": "go to bed", "target_language": "french"}, False)],
        ),
    ],
)
def test_a_task_is_split_and_each_step_understood(task, steps):
    plan = plan_task(task)
    assert [(step.capability, step.input_args, step.uses_previous) for step in plan.steps] == steps
    assert plan.is_multi_step == (len(steps) > 1) and {step.confidence for step in plan.steps} == {"high"}


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("read a.pdf" + " then summarize" * 3, "4 steps"),
        ("read a.pdf and count the words", "two things"),
        ("count the words in a.txt and b.txt", "more than one input"),
        ("count the words in a.txt, b.txt", "more than one input"),
        ("count the words on the last page of a.pdf", "by their numbers"),
        ("bake a cake", "No rule"),
        (" ", "empty"),
        ("a" * 10**6, "20,000"),
    ],
    ids=lambda text: text[:20],
)
def test_what_cannot_be_planned(task, message):
    with pytest.raises(ValueError, match=message):
        plan_task(task)


@given(
    st.lists(
        st.sampled_from(["then", "→", "read", "a.pdf", "'", '"', "translate", "to", "search"]) | st.text("a.:/é \n“”")
    )
)
def test_any_words_give_a_short_plan_or_a_value_error(words):
    with suppress(ValueError):
        assert 1 <= len(plan_task(" ".join(words)).steps) <= 3


def test_confirmations_stop_a_run_before_anything_is_installed(shell):
    outcome = plan_and_run("count the words in 'a b' then something like a summary")
    assert not outcome.success and "low confidence" in outcome.steps[0].error
    shell("agentnode config set install_confirmation prompt")
    outcome = plan_and_run("count the words in 'a b' then summarize")
    assert [step.success for step in outcome.steps] == [False] and "--yes" in outcome.steps[0].error
    assert not guard.read_lock()
    assert plan_and_run("count the words in 'a b'", confirmed=True).to_dict()["steps"][0]["installed"]


@pytest.mark.slow
def test_published_packs_are_found_by_their_own_ids_and_their_results_piped(team, tmp_path):
    codes = {
        "document_summary": "def document_summary(text): return {'summary': text[:5], 'original_length': len(text)}",
        "translation": "def translation(text, target_language): return {'translated_text': [text, target_language]}",
    }
    for tool, code in codes.items():
        team.publish(write_pack(tmp_path / f"{tool[:5]}-pack", code, [tool]))
    outcome = plan_and_run("summarize 'Tides rise twice' then translate to german")
    assert outcome.steps[-1].result == {"translated_text": ["Tides", "german"]}
    (found,) = AgentNodeClient().resolve(["text_summarization"]).results
    assert (found.slug, found.matched_capabilities) == ("docum-pack", ["text_summarization"])


def test_a_starter_is_named_when_the_teams_registry_lacks_the_capability(team):
    (step,) = plan_and_run("count the words in 'a b'").steps
    assert "`splox plugin install starter:word-counter-pack`" in step.error
