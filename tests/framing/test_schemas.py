"""Schemas: no text goes uncounted, no order matters, and no reference runs away."""

import json
import random
import time

import pytest
import tokguard
from framing_requests import MODELS, PROSE, obj, tokens, with_tool

STRING = {"type": "string"}
every_api = pytest.mark.parametrize(("api", "model"), MODELS.items())
HIDING_PLACES = {
    **{
        keyword: obj(a={**STRING, keyword: PROSE})
        for keyword in ("description", "title", "default", "const", "pattern", "format", "x-note")
    },
    **{
        keyword: obj(a={keyword: [PROSE]})
        for keyword in ("enum", "examples", "required", "type", "anyOf", "propertyOrdering")
    },
    **{
        keyword: obj(a={keyword: {"description": PROSE}})
        for keyword in ("items", "additionalProperties", "not", "default")
    },
    "property name": obj(**{PROSE: STRING}),
    "keyword name": obj(a={PROSE: 1}),
    "reference": obj(a={"$ref": PROSE}),
    "type beside an enum": obj(a={"type": PROSE, "enum": [1]}),
    "second union": obj(a={"anyOf": [{"description": PROSE}], "oneOf": [STRING]}),
    "unused definition": {**obj(), "$defs": {"A": {"description": PROSE}}},
    "inner definition": obj(a={"$defs": {"A": {"description": PROSE}}}),
    "beside a reference": {**obj(a={"$ref": "#/$defs/A", "title": PROSE}), "$defs": {"A": STRING}},
    "root with no properties": {"type": "object", "description": PROSE},
    "not an object": PROSE,
    "many short examples": obj(a={"examples": PROSE.split(". ")}),
}


@every_api
@pytest.mark.parametrize("place", HIDING_PLACES)
def test_text_is_counted_wherever_it_sits(api, model, place):
    added = tokens(with_tool(api, HIDING_PLACES[place]), model) - tokens(with_tool(api, {}), model)
    assert added > 0.8 * tokguard.count(PROSE, model)


def test_every_schema_of_a_gemini_declaration_is_counted():
    request = with_tool("gemini", obj())
    request["tools"][0]["functionDeclarations"][0]["response"] = {"description": PROSE}
    assert tokens(request, "gemini-2.5-flash") > 900


def test_a_role_that_a_template_would_write_out_is_counted():
    assert tokens([{"role": PROSE, "content": "Hello"}], "qwen3-32b") > 900


def random_schema(rng, depth):
    def word():
        return "".join(rng.choices('abc_ é漢\n"', k=rng.choice([1, 4, 9, 50, 90])))

    def inner():
        return random_schema(rng, depth - 1) if depth else STRING

    makers = {
        "type": lambda: rng.choice(["string", "object", "array", ["integer", "null"]]),
        "properties": lambda: {word(): inner() for _ in range(rng.randrange(4))},
        "$defs": lambda: {name: inner() for name in "AB"},
        "$ref": lambda: rng.choice(["#", "#/$defs/A", "#/$defs/B", "#/anyOf/1", "#/nowhere"]),
        "minimum": rng.random,
        "default": lambda: {word(): None, word(): [1, word()]},
        **dict.fromkeys(["description", "title", "format", "$schema"], word),
        **dict.fromkeys(["items", "additionalProperties"], inner),
        **dict.fromkeys(["anyOf", "oneOf"], lambda: [inner(), inner()]),
        **dict.fromkeys(["enum", "required"], lambda: [word(), word()]),
    }
    return {key: makers[key]() for key in rng.sample(sorted(makers), rng.randrange(8))}


def shuffled(value, rng):
    if isinstance(value, dict):
        return {key: shuffled(value[key], rng) for key in rng.sample(list(value), len(value))}
    return [shuffled(item, rng) for item in value] if isinstance(value, list) else value


@every_api
def test_neither_key_order_nor_form_changes_the_estimate(api, model):
    rng = random.Random(api)
    for _ in range(150):
        request = with_tool(api, random_schema(rng, 3))
        other = shuffled(request, rng)
        forms = [request, other, json.dumps(other, indent=1), json.dumps(other, ensure_ascii=False)]
        first, *rest = (tokguard.estimate(form, model=model) for form in forms)
        assert rest == [first] * 3


@every_api
def test_a_definition_that_holds_itself_is_written_once(api, model):
    node = {**obj(next={"$ref": "#/$defs/Node"}, up={"$ref": "#"}), "description": PROSE}
    schema = {**obj(head={"$ref": "#/$defs/Node"}), "$defs": {"Node": node}}
    found = tokguard.estimate(with_tool(api, schema), model=model)
    assert 900 < found.tokens < 2_000
    assert not found.unknown


@pytest.mark.parametrize(
    ("api", "copies"), [("openai-chat", 3), ("gemini", 3), ("anthropic-messages", 1)]
)
def test_some_families_write_a_definition_out_at_each_use(api, copies):
    uses = {name: {"$ref": "#/$defs/Note"} for name in "abc"}
    schema = {**obj(**uses), "$defs": {"Note": {"description": PROSE}}}
    found = tokens(with_tool(api, schema), MODELS[api]) - tokens(with_tool(api, {}), MODELS[api])
    assert round(found / tokguard.count(PROSE, MODELS[api])) == copies


@pytest.mark.parametrize("api", ["openai-chat", "gemini"])
@pytest.mark.parametrize("leaf", [{}, {"description": PROSE}, {"description": " " * 50_000}])
def test_references_that_fan_out_are_cut_short_and_flagged(api, leaf):
    levels = {f"L{n}": {"anyOf": [{"$ref": f"#/$defs/L{n + 1}"}] * 9} for n in range(25)}
    request = with_tool(api, {"$ref": "#/$defs/L0", "$defs": {**levels, "L25": leaf}})
    request["tools"] *= 50
    start = time.process_time()
    found = tokguard.estimate(request, model=MODELS[api])
    assert time.process_time() - start < 5  # 9 ** 25 steps would never end
    assert "references" in found.unknown[0].reason


@pytest.mark.parametrize("api", ["openai-chat", "gemini"])
def test_the_end_of_a_long_chain_of_references_is_still_counted(api):
    chain = {f"L{n}": {"items": {"$ref": f"#/$defs/L{n + 1}"}} for n in range(20_000)}
    schema = {"$ref": "#/$defs/L0", "$defs": {**chain, "L20000": {}}}
    short = tokens(with_tool(api, schema), MODELS[api])
    schema["$defs"]["L20000"]["description"] = PROSE
    assert tokens(with_tool(api, schema), MODELS[api]) > short + 900
