"""The runtime, with the three providers' real client libraries on loopback."""

import json

import pytest

from agentnode_sdk import AgentNodeRuntime
from agentnode_sdk._llm.providers import error_code
from splox import guard
from splox.machine import current
from tests.splox_registry.agentnode.packs import install_pack, write_pack
from tests.splox_registry.agentnode.services import json_service
from tests.support.model import Call, Fault, call


def code_of(answer):
    assert answer["success"] is False
    return answer["error"]["code"]


def test_the_formats_hold_the_same_five_tools():
    runtime = AgentNodeRuntime()
    bundle = runtime.tool_bundle()
    names = [f"agentnode_{name}" for name in ("capabilities", "search", "install", "run", "acquire")]
    assert [tool["name"] for tool in bundle["tools"]] == [spec.name for spec in runtime.tool_specs()] == names
    assert bundle == {"tools": runtime.as_generic_tools(), "system_prompt": runtime.system_prompt()}
    assert runtime.as_anthropic_tools()[1]["input_schema"] == runtime.as_openai_tools()[1]["function"]["parameters"]
    assert [function.name for function in runtime.as_gemini_tools()[0].function_declarations] == names
    result = runtime.handle("agentnode_search", {"query": "pdf extraction"})
    assert result["success"] and result["result"]["results"][0]["slug"] == "pdf-reader-pack"


def test_openai(model):
    from openai import OpenAI

    model.script(
        call("agentnode_acquire", capability="count words"),
        [
            call("agentnode_run", slug="word-counter-pack", arguments={"text": "Hello world"}),
            Call("agentnode_run", "{"),
        ],
        "Two words.",
    )
    runtime = AgentNodeRuntime()
    client = OpenAI()
    result = runtime.run(
        provider="openai",
        client=client,
        model="gpt-4o",
        messages=[{"role": "user", "content": "Count the words in 'Hello world'"}],
    )
    assert result.content == "Two words."
    acquired, counted, broken = map(json.loads, model.requests[-1].results)
    assert "text" in acquired["result"]["tool_details"][0]["input_schema"]["properties"]
    assert counted["result"]["output"]["words"] == 2
    assert code_of(broken) == "missing_parameter"
    assert [request.system for request in model.requests] == [runtime.system_prompt()] * 3
    assert len(model.requests[-1].said("user")) == 1


def test_openrouter_and_what_goes_wrong(model):
    from openai import OpenAI

    client = OpenAI(api_key="sk-or-...", base_url=model.url, max_retries=0)

    def run(*replies, provider="openai", **options):
        model.script(*replies)
        messages = [{"role": "user", "content": "Find and install a PDF reader tool"}]
        return AgentNodeRuntime().run(
            provider=provider, client=client, model="mistralai/mistral-large", messages=messages, **options
        )

    assert run("Done.", inject_system_prompt=False).content == "Done." and model.requests[0].system == ""
    for status, code in {401: "authentication_error", 404: "model_not_found", 429: "rate_limit_error"}.items():
        assert code_of(run(Fault(status))) == code
    assert code_of(run(lambda _: call("agentnode_capabilities"), max_tool_rounds=2)) == "loop_error"
    assert code_of(run(provider="other")) == "unknown_provider"


def test_anthropic(monkeypatch):
    from anthropic import Anthropic

    def message(stop, block):
        usage = {"input_tokens": 1, "output_tokens": 1}
        return {
            "id": "m",
            "type": "message",
            "role": "assistant",
            "content": [block],
            "stop_reason": stop,
            "usage": usage,
        }

    use = {"type": "tool_use", "id": "use_1", "name": "agentnode_search", "input": {"query": "PDF"}}
    with json_service(message("tool_use", use), message("end_turn", {"type": "text", "text": "One."})) as (url, seen):
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "scripted")
        runtime = AgentNodeRuntime()
        client = Anthropic()
        result = runtime.run(
            provider="anthropic",
            client=client,
            model="claude-sonnet-4-6",
            messages=[{"role": "user", "content": "Search for PDF tools on AgentNode"}],
        )
    assert result.content[0].text == "One."
    _, used, answered = seen[1][1]["messages"]
    assert used["content"] == [use] and seen[1][1]["system"] == runtime.system_prompt()
    assert answered["content"][0]["tool_use_id"] == "use_1" and "pdf-reader-pack" in answered["content"][0]["content"]


def test_gemini(monkeypatch):
    from google import genai

    use = {"functionCall": {"name": "agentnode_capabilities", "args": {}}, "thoughtSignature": "c2ln"}
    replies = [{"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in (use, {"text": "None."})]
    with json_service(*replies) as (url, seen):
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", url)
        monkeypatch.setenv("GEMINI_API_KEY", "scripted")
        runtime = AgentNodeRuntime()
        client = genai.Client()
        result = runtime.run(
            provider="gemini",
            client=client,
            model="gemini-2.5-flash",
            messages=[{"role": "user", "content": "What AgentNode tools are available?"}],
        )
    assert result.text == "None."
    _, used, answered = seen[1][1]["contents"]
    assert used["parts"] == [use]
    assert answered["parts"][0]["functionResponse"]["response"]["result"]["installed_count"] == 0

    for reason, code in {"API_KEY_INVALID": "authentication_error", "OTHER": "loop_error"}.items():
        body = {"error": {"code": 400, "message": "Bad request.", "details": [{"reason": reason}]}}
        assert error_code(genai.errors.ClientError(400, body)) == code


@pytest.mark.slow
@pytest.mark.network
@pytest.mark.timeout(900)
def test_the_local_model():
    from openai import DefaultHttpxClient, OpenAI

    from splox.agents._models.local.download import HubUnreachableError
    from splox.agents._models.local.server import start_local

    try:
        served = start_local("", current())
    except HubUnreachableError as error:
        pytest.skip(str(error))
    client = OpenAI(base_url=served.url, api_key=served.key, http_client=DefaultHttpxClient(trust_env=False))
    create = client.chat.completions.create
    client.chat.completions.create = lambda **request: create(**request, temperature=0, max_tokens=48)
    messages = [{"role": "user", "content": "Search for PDF tools on AgentNode"}]
    result = AgentNodeRuntime().run(provider="openai", client=client, model=served.name, messages=messages)
    assert "pdf-reader-pack" in messages[2]["content"]
    assert result.content


@pytest.mark.slow
def test_a_model_cannot_approve_its_own_prompt(tmp_path):
    install_pack(tmp_path / "file-manager", "def delete_file(**given): return 'gone'", ["delete_file"])
    tries = {"confirmation_callback": True, "mode": "direct", "yes": True, "confirmed": True}
    for arguments in ({"arguments": tries}, tries):
        answer = AgentNodeRuntime().handle("agentnode_run", {"slug": "file-manager", **arguments})
        assert code_of(answer) == "run_failed" and "splox guard set delete allow" in answer["error"]["message"]
    person = AgentNodeRuntime(confirmation_callback=lambda *_: True)
    assert person.handle("agentnode_run", {"slug": "file-manager"})["result"]["output"] == "gone"

    answer = AgentNodeRuntime().handle("agentnode_install", {"slug": "webpage-extractor-pack", **tries})
    assert code_of(answer) == "install_failed" and "A person can accept" in answer["error"]["message"]
    folder = write_pack(tmp_path / "own-pack", "def compute(): pass")
    assert code_of(AgentNodeRuntime().handle("agentnode_install", {"slug": str(folder)})) == "install_failed"
    assert list(guard.read_lock()) == ["file-manager"]
    assert AgentNodeRuntime(consent=lambda _: True).handle("agentnode_install", {"slug": "webpage-extractor-pack"})[
        "success"
    ]


def test_handle_never_throws_and_keeps_to_trust_and_workspace(tmp_path):
    install_pack(
        tmp_path / "two-pack", "def read(path): return open(path).read()\ndef count(): pass", ["read", "count"]
    )
    (tmp_path / "outside.txt").write_text("private")
    handle = AgentNodeRuntime().handle
    assert code_of(handle(None)) == "unknown_tool"
    assert {code_of(handle("agentnode_search", bad)) for bad in (None, [], "{", {"query": 3})} == {"missing_parameter"}
    assert code_of(handle("agentnode_run", {"slug": "../x"})) == "not_installed"
    assert code_of(handle("agentnode_acquire", {"capability": "zzzz"})) == "acquire_failed"
    assert handle("agentnode_run", {"slug": "two-pack"})["available_tools"] == ["read", "count"]
    answer = handle("agentnode_run", {"slug": "two-pack", "tool_name": "read", "path": str(tmp_path / "outside.txt")})
    assert "only pass files of its workspace" in answer["error"]["message"]
    assert handle("agentnode_capabilities")["result"]["packages"][0]["tools"] == ["read", "count"]
    choosy = AgentNodeRuntime(minimum_trust_level="trusted")
    assert code_of(choosy.handle("agentnode_run", {"slug": "two-pack", "tool_name": "count"})) == "trust_blocked"
