"""Each provider gets what its API wants, whatever a server lists or returns."""

import json

import pytest
from pydantic_ai import ModelRequest, ToolDefinition
from pydantic_ai.direct import model_request_sync
from pydantic_ai.models import ModelRequestParameters, infer_model

from splox import plugins
from splox.agents import resolve_model
from splox.agents._models.settings import unstored
from tests.splox_agents.agents import run, splox, write_agent, write_file
from tests.support.model import call
from tests.support.odd import TRANSPORTS, generated, odd_package, picture, text, tool
from tests.support.strict import Failure, StrictWires, images_of, objects, tools_of
from tests.support.wires import MODELS, Reply

pytestmark = pytest.mark.slow

DONE = Reply(("Done.",))
NAMED = MODELS | {"anthropic": "anthropic:claude-sonnet-4-6", "google": "google:gemini-3.5-flash"}
each_wire = pytest.mark.parametrize("wire", MODELS)


@pytest.fixture
def wires(monkeypatch, wire):
    with StrictWires() as wires:
        for name, value in {**wires.env, "SPLOX_MODEL": NAMED[wire]}.items():
            monkeypatch.setenv(name, value)
        yield wires
    assert wires.refused == []


def calling(*names, **arguments):
    return [Reply((json.dumps(arguments),), name, id=f"c{number}") for number, name in enumerate(names)]


def answer(wires, *replies, prompt="Go."):
    wires.script(*replies)
    done = splox("run", prompt)
    assert (done.exit_code, done.stdout) == (0, "Done.\n"), done.stderr
    return wires.bodies[-1]


@pytest.mark.parametrize(("wire", "transport", "seed"), list(zip(MODELS, TRANSPORTS, range(4), strict=True)))
def test_an_agent_gets_every_tool_and_result_of_a_generated_server(wires, wire, transport, seed):
    write_agent("Plugins")
    with odd_package(script := generated(100 + seed, count=8), transport):
        names = [name for name, _, _ in tools_of(wire, answer(wires, DONE))]
        last = json.dumps(answer(wires, *calling(*names), DONE))
    assert [number for number in range(len(script["tools"])) if f"mark-{number}." not in last] == []


@each_wire
def test_odd_tools_and_results_reach_the_model_as_they_are_meant(wires, wire):
    tools = [
        tool("birds", {"type": "object", "required": None, "properties": {"$filter": {"type": "object"}}}),
        tool("echo", {"properties": {"$filter": {"type": "string"}}, "anyOf": [{"required": ["$filter"]}]}),
        *map(tool, ("photo", "torn", "empty", "blank", "failed")),
        tool("for_its_page", _meta={"ui": {"visibility": ["app"]}}),
    ]
    results = {
        "birds": {"content": [text("Found 2 birds.")], "structuredContent": {"rows": ["kea", "tui"]}},
        "photo": {"content": [{"type": "image", "data": picture("PNG"), "mimeType": "image/jpeg"}]},
        "torn": {"content": [{"type": "image", "data": picture("PNG")[:64], "mimeType": "image/png"}]},
        "empty": {"content": []},
        "blank": {"content": [text(" \n")]},
        "failed": {"content": [text("")], "isError": True},
    }
    write_agent("Plugins")
    with odd_package({"tools": tools, "results": results}):
        names = [f"odd__{name}" for name in (*results, "echo")]
        body = answer(wires, *calling(*names, _filter="kakapo"), DONE)
    schemas = {name: schema for name, _, schema in tools_of(wire, body)}
    assert sorted(schemas) == sorted(names)
    assert "additionalProperties" not in schemas["odd__birds"]["properties"]["_filter"]
    assert [kind for kind, _ in images_of(body)] == ["image/png"]
    said = json.dumps(body).replace("\\", "")
    assert '["kea", "tui"]' in said and '{"$filter": "kakapo"}' in said and "too large, or damaged" in said


@each_wire
def test_more_tools_than_a_provider_takes_and_a_blank_answer_are_no_fault(wires, wire):
    write_agent("Plugins", instructions=" ")
    with odd_package({"tools": [tool(f"get_{number}") for number in range(148)]}):
        wires.script(Reply((" \n",)), DONE)
        splox("run", "Go.")
        assert splox("run", "--continue", "Go on.").stdout == "Done.\n"


@each_wire
def test_prompts_are_cached_and_not_stored_unless_the_file_says_otherwise(wires, wire):
    def settings(body):
        return any("cache_control" in one for one in objects(body)), body.get("store")

    usual = wire == "anthropic", False if wire == "responses" else None
    write_agent(instructions="Work.")
    assert settings(answer(wires, DONE)) == usual
    write_file("io.splox/agents/assistant.yaml", f"name: Assistant\nmodel: {NAMED[wire]}\n")  # without Gateway
    assert settings(answer(wires, DONE)) == usual
    write_agent(instructions="Work.", model_settings={"cache": False, "openai_store": True})
    assert settings(answer(wires, DONE)) == (False, True if wire in ("chat", "responses") else None)


def test_of_the_servers_of_the_chat_api_only_openai_is_told_not_to_store(monkeypatch):
    assert unstored("openai-chat:m") == {"openai_store": False}
    monkeypatch.setenv("OPENAI_BASE_URL", "http://localhost:8000/v1")
    assert unstored("openai-chat:m") == {}


def openai(status, code, message="No.", **more):
    return Failure(status, {"type": "invalid_request_error", "code": code, "message": message, **more})


def anthropic(status, kind, message="No."):
    return Failure(status, {"type": kind, "message": message})


def google(status, kind, message="No."):
    return Failure(status, {"code": status, "status": kind, "message": message})


PASSING = {
    "chat": [openai(429, "rate_limit_exceeded"), openai(503, None), openai(200, "server_error", type="server_error")],
    "responses": [
        openai(429, "rate_limit_exceeded"),
        openai(500, None),
        openai(200, "server_error", type="server_error"),
    ],
    "anthropic": [
        anthropic(429, "rate_limit_error"),
        *(anthropic(status, "overloaded_error") for status in (529, 200)),
    ],
    "google": [google(429, "RESOURCE_EXHAUSTED"), google(503, "UNAVAILABLE"), google(500, "INTERNAL")],
}
TOO_LONG, NO_KEY = "is too long for the model", "_API_KEY"
LASTING = {
    "chat": [
        (openai(404, None, "Only supported in v1/responses.", param="model"), "Responses API, name it openai:m."),
        (openai(404, "model_not_found"), "There is no model m"),
        (openai(429, "insufficient_quota", type="insufficient_quota"), "is used up"),
    ],
    "responses": [(openai(400, "context_length_exceeded"), TOO_LONG), (openai(401, "invalid_api_key"), NO_KEY)],
    "anthropic": [
        (anthropic(400, "invalid_request_error", "prompt is too long: 250000 tokens > 200000 maximum"), TOO_LONG),
        (anthropic(401, "authentication_error"), NO_KEY),
    ],
    "google": [
        (
            google(
                400, "INVALID_ARGUMENT", "The input token count (2) exceeds the maximum number of tokens allowed (1)."
            ),
            TOO_LONG,
        ),
        (google(404, "NOT_FOUND"), "There is no model"),
    ],
}


@each_wire
def test_a_passing_fault_is_retried_and_a_lasting_one_is_explained(wires, wire):
    write_agent({"Gateway": {"max_wait": 0}})
    answer(wires, *PASSING[wire], DONE)
    assert len(wires.requests) == 4
    for failure, explained in LASTING[wire]:
        wires.script(failure)
        done = splox("run", "Go.")
        assert (done.exit_code, len(wires.requests)) == (1, 1) and explained in done.stderr


@pytest.mark.parametrize(
    ("capability", "transport"), [("Plugins", "stdio"), ({"MCPServer": "odd/srv"}, "events"), ("Catalogue", "sse")]
)
def test_a_changed_list_of_tools_is_in_the_next_request(model, capability, transport):
    script = {"tools": [tool("log_in"), tool("stays")], "then": {"log_in": [tool("stays"), tool("get_mail")]}}
    write_agent({"Catalogue": "odd__*"} if capability == "Catalogue" else capability)
    model.script(call("odd__log_in"), call("odd__get_mail", box=1), "Done.", "Again.")
    with odd_package(script, transport):
        run(), run()
        if transport == "stdio":  # started again, it has its first tools, whatever it listed last
            plugins.stop_servers()
            model.script("Anew.")
            run()
            assert "odd__log_in" in model.requests.pop().tools
    offered = [{name[5:] for name in one.tools if name.startswith("odd__")} for one in model.requests]
    assert offered == [{"log_in", "stays"}, *[{"stays", "get_mail"}] * 3]
    assert model.requests[2].results[-1] == '{"box": 1}'


def test_a_feature_whose_extra_is_missing_says_how_to_install_it(model, monkeypatch, caplog):
    monkeypatch.setattr("splox.machine._extras.find_spec", lambda module: None)
    write_agent("CodeMode")
    assert "uv pip install './packages/splox-agents[code]'" in splox("run", "Go.").stderr
    write_agent("Plugins")
    model.script(call("odd__photo"), "Done.")
    photo = {"content": [{"type": "image", "data": picture(), "mimeType": "image/png"}]}
    with odd_package({"tools": [tool("photo")], "results": {"photo": photo}}):
        run()
    assert "an image is left out" in model.requests[1].results[0] and "splox-agents[media]" in caplog.text


@pytest.mark.parametrize("wire", ["chat", "responses"])
def test_a_tuned_client_sends_what_a_plain_one_does(wires, wire):
    write_agent("Plugins", instructions="Work.", model_settings={"extra_body": {"own": 1}, "openai_store": False})
    photo = {"content": [text("Ünï"), {"type": "image", "data": picture(), "mimeType": "image/png"}]}
    sent = []
    with odd_package({"tools": [tool("photo")], "results": {"photo": photo}}):
        for model in (None, infer_model(NAMED[wire])):
            wires.script(*calling("odd__photo"), DONE)
            run(model=model, event_stream_handler=ignoring)
            sent.append(wires.bodies)
    assert sent[0] == sent[1] and sent[0][1]["own"] == 1


def test_a_schema_that_is_edited_in_place_is_sent_as_it_is_now(model):
    tool = ToolDefinition(name="count", parameters_json_schema={"type": "object", "properties": {}}, strict=False)
    model.script(lambda _: "ok")
    for name in ("a", "a", "b"):
        tool.parameters_json_schema["properties"][name] = {"type": "integer"}
        parameters = ModelRequestParameters(function_tools=[tool])
        model_request_sync(resolve_model(), [ModelRequest.user_text_prompt("Hi")], model_request_parameters=parameters)
    assert ["".join(one.tools["count"]["parameters"]["properties"]) for one in model.requests] == ["a", "a", "ab"]


async def ignoring(ctx, events):
    """The stand-ins only stream."""
    async for _ in events:
        pass
