"""OpenAI's framing, held against the prompt written out by hand and counted by tiktoken."""

import json

import peers
import pytest
import tokguard
from framing_requests import QUESTION, chat_round, obj, tokens, user, with_tool

O200K = peers.encoding("o200k_base")
STRING = {"type": "string"}


def count(text):
    return len(O200K.encode_ordinary(text))


def exact(request, model="gpt-4o"):
    return tokens(request, model, method="exact")


@pytest.mark.parametrize(
    ("model", "per_request", "per_reply"), [("gpt-4o", 3, 0), ("gpt-5", 2, 2), ("o3", 2, 2)]
)
def test_plain_messages(model, per_request, per_reply):
    said = [("system", "Be brief."), ("user", QUESTION), ("assistant", "The 06:31."), ("user", "")]
    expected = per_request + per_reply + sum(4 + count(text) for _, text in said)
    messages = [{"role": role, "content": text} for role, text in said]
    assert exact({"messages": messages}, model) == expected
    assert exact({"input": messages}, model) == expected


def test_a_name_costs_its_text_and_one():
    assert (
        exact([{**user(), "name": "ada_lovelace"}]) == exact([user()]) + count("ada_lovelace") + 1
    )


@pytest.mark.parametrize(
    ("schema", "written"),
    [
        (obj(), ""),
        ({**obj(), "title": "trains_args", "additionalProperties": False}, ""),
        (obj(city=STRING, days={"type": "integer"}), "_: { city: string, days: number }"),
        (
            obj(city={**STRING, "title": "City", "description": "Where to.\n\n   In English.\n"}),
            "_: {\n// City\n// Where to.\n// In English.\ncity: string,\n}",
        ),
        (
            obj(seat={**STRING, "enum": ["aisle", "window"], "default": "aisle"}),
            '_: {\nseat: "aisle" | "window", // default: "aisle"\n}',
        ),
        (
            obj(via={"anyOf": [{"type": "array", "items": STRING}, {"type": "null"}]}),
            "_: { via: string[] | null }",
        ),
        (obj(day={"type": ["string", "null"], "format": "date"}), "_: { day: string | null }"),
        (
            obj(stop={**obj(city=STRING), "description": "A stop."}),
            "_: {\n// A stop.\nstop: { city: string },\n}",
        ),
        (
            {
                **obj(a={"$ref": "#/$defs/Stop"}, b={"$ref": "#/properties/a"}),
                "$defs": {"Stop": obj(city=STRING)},
            },
            "_: { a: { city: string }, b: { city: string } }",
        ),
    ],
)
def test_tools_are_a_typescript_namespace(schema, written):
    namespace = (
        "namespace functions {\n\n// Finds trains.\n"
        f"type trains = ({written}) => any;\n\n}} // namespace functions"
    )
    assert exact(with_tool("openai-chat", schema)) == exact([user()]) + 9 + count(namespace)


def test_a_system_message_holds_the_tools():
    system = {"role": "system", "content": "Be brief"}
    request = with_tool("openai-chat", obj())
    with_system = {**request, "messages": [system, user()]}
    assert exact(with_system) == exact(request) + count("Be brief")


def test_gpt_5_has_a_longer_preamble_on_chat_than_on_responses():
    chat, responses = (
        exact(with_tool(api, obj()), "gpt-5") for api in ("openai-chat", "openai-responses")
    )
    assert chat - responses == 82


def test_an_output_schema_is_compact_json_without_its_constraints():
    def request(schema):
        wanted = {"type": "json_schema", "json_schema": {"name": "trip", "schema": schema}}
        return {"messages": [user()], "response_format": wanted}

    bare = {"properties": {"required": STRING}, "type": "object"}
    strict = {**bare, "required": ["required"], "additionalProperties": False}
    assert exact(request(strict)) == exact(request(bare))
    written = count("trip\n" + json.dumps(bare, separators=(",", ":")))
    assert exact(request(bare)) - exact([user()]) - written == pytest.approx(13, abs=2)


def test_a_call_names_its_tool_twice():
    arguments = {"city": "Lyon"}
    text = 2 * count("trains") + count(json.dumps(arguments)) + count("06:31")
    assert exact([user(), *chat_round(arguments)]) - exact([user()]) - text == 13


def test_the_exact_margin_leaves_room_for_97_percent_even_in_short_messages():
    messages = [{"role": role, "content": "Yes, go on."} for role in ("user", "assistant") * 2000]
    found = tokguard.estimate(messages, model="gpt-4o", method="exact")
    assert found.tokens < found.upper < found.tokens * 1.02
