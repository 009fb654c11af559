"""Reading a provider's stream, and writing it again for a replay."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from splox.eval._models.endpoint import PROVIDERS, as_counted
from splox.eval._models.wires.base import Call, Unfinished
from tests.splox_eval.drivers.provider import TOKENS, events
from tests.support.wires import Reply, encoded

PATHS = {
    "anthropic": "/v1/messages",
    "openai": "/responses",
    "openai-chat": "/chat/completions",
    "google": "/v1beta/models/m:streamGenerateContent",
}
each_provider = pytest.mark.parametrize("name", PATHS)


def stream(name, reply):
    return b"".join(map(encoded, events(PATHS[name], reply, {"model": "m"})))


@each_provider
@given(text=st.text(min_size=1), cut=st.integers(0, 30), is_call=st.booleans(), crlf=st.booleans())
def test_a_reply_is_the_same_wherever_its_stream_was_cut_into_pieces(name, text, cut, is_call, crlf):
    wire, said = PROVIDERS[name].wire, json.dumps({"path": text}) if is_call else text
    sent = stream(name, Reply((said[:cut], said[cut:]), "read" if is_call else None))

    whole = wire.read_stream(sent.replace(b"\n", b"\r\n") if crlf else sent)

    assert [part for part in wire.reply(whole).parts if part] == [
        Call("c", "read", {"path": text}) if is_call else text
    ]
    assert wire.read_stream(wire.write_stream(whole)) == whole
    usage = as_counted(PROVIDERS[name], whole, "m").usage
    assert (usage.input_tokens, usage.output_tokens) == TOKENS


@each_provider
def test_how_a_reply_ended_is_known(name):
    wire = PROVIDERS[name].wire

    replies = [
        wire.reply(wire.read_stream(stream(name, Reply(("A",), finish=how))))
        for how in ("stop", "length", "content_filter")
    ]

    assert [(one.cut_off, one.refused) for one in replies] == [(False, False), (True, False), (False, True)]
    with pytest.raises(Unfinished):
        wire.read_stream(stream(name, Reply(("A",), cut=True)))
    with pytest.raises(Unfinished, match="overloaded"):
        wire.read_stream(stream(name, Reply(("A",), cut=True)) + encoded({"error": {"message": "overloaded"}}))


URL = "https://example.com/?what=it+has+read"
OWN = {"url": URL, "file_id": "7", "container": "box"}
"""A tool's own arguments, which mean nothing to the provider."""
PLAIN = {
    "anthropic": {
        "tools": [{"name": "get", "input_schema": {"properties": OWN}}],
        "messages": [{"role": "assistant", "content": [{"type": "tool_use", "input": OWN}]}],
    },
    "openai": {
        "tools": [{"type": "function", "name": "get", "parameters": {"properties": OWN}}],
        "input": [{"role": "user", "content": [{"type": "input_image", "image_url": "data:image/png;base64,"}]}],
        "previous_response_id": None,
    },
    "openai-chat": {"messages": [{"role": "user", "content": [{"image_url": {"url": "data:image/png;base64,"}}]}]},
    "google": {
        "contents": [
            {"parts": [{"functionCall": {"args": OWN}}, {"functionResponse": {"name": "get", "response": OWN}}]}
        ]
    },
}


def from_user(part, key="messages"):
    return {key: [{"role": "user", "content": [part]}]}


@pytest.mark.parametrize(
    ("name", "asking"),
    [
        ("anthropic", {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
        ("anthropic", {"tools": [{"type": "code_execution_20250825", "name": "code_execution"}]}),
        ("anthropic", {"mcp_servers": [{"type": "url"}]}),
        ("anthropic", from_user({"type": "tool_result", "tool_use_id": "c", "content": [{"source": {"url": URL}}]})),
        ("anthropic", from_user({"type": "document", "source": {"type": "file", "file_id": "f"}})),
        ("openai", {"tools": [{"type": "file_search"}]}),
        ("openai", {"input": [{"type": "additional_tools", "tools": [{"type": "mcp"}]}]}),
        ("openai", from_user({"type": "input_image", "image_url": URL}, "input")),
        ("openai", from_user({"type": "input_file", "file_url": URL}, "input")),
        ("openai", {"input": [{"type": "item_reference", "id": "i"}]}),
        ("openai", {"previous_response_id": "r"}),
        ("openai", {"conversation": {"id": "c"}}),
        ("openai-chat", {"web_search_options": {}}),
        ("openai-chat", from_user({"image_url": {"url": URL}})),
        ("google", {"tools": [{"urlContext": {}}]}),
        ("google", {"systemInstruction": {"parts": [{"file_data": {"file_uri": URL}}]}}),
        ("google", {"cachedContent": "cachedContents/c"}),
    ],
)
def test_a_request_that_has_the_provider_fetch_anything_is_recognised(name, asking):
    wire, plain = PROVIDERS[name].wire, {"model": "m", **PLAIN[name]}

    assert [wire.request(PATHS[name], body).reaches_out for body in (plain, plain | asking)] == [False, True]
