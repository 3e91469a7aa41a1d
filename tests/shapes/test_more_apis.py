"""Embeddings, completions, Interactions and Ollama, and how each is told from the others."""

import base64
import json
import pickle

import pytest
import tokguard
from media_files import png_header
from tokguard import Budget, Guard, InvalidRequestError, check, estimate

EMBED, INSTRUCT, GEMINI = "text-embedding-3-small", "gpt-3.5-turbo-instruct", "gemini-2.5-flash"
HELLO = [{"role": "user", "content": "Hello"}]
PNG = base64.b64encode(png_header(1024, 1024)).decode()
FUNCTION = {"type": "function", "name": "f", "parameters": {"type": "object"}}


def words(count):
    return " word" * count


def held(request):
    budget = Budget(10**9)
    with Guard(budget=budget, default_output=0).admit(request):
        return 10**9 - budget.remaining("default")


@pytest.mark.parametrize(
    ("body", "api"),
    [
        ({"model": EMBED, "input": "Hello"}, "openai-embeddings"),
        ({"model": "own", "input": ["Hello"]}, "openai-embeddings"),
        ({"model": "own", "input": [[1, 2]]}, "openai-embeddings"),
        ({"model": "own", "input": "Hello", "dimensions": 8}, "openai-embeddings"),
        ({"content": {"parts": [{"text": "Hello"}]}}, "openai-embeddings"),
        ({"model": "gemini-embedding-001", "contents": ["Hello"]}, "openai-embeddings"),
        ({"model": INSTRUCT, "prompt": "Hello"}, "openai-completions"),
        ({"model": GEMINI, "input": "Hello"}, "gemini-interactions"),
        ({"model": GEMINI, "input": "Hello", "tools": [FUNCTION]}, "gemini-interactions"),
        ({"input": "Hello", "previous_interaction_id": "i"}, "gemini-interactions"),
        ({"input": "Hello", "generation_config": {}}, "gemini-interactions"),
        ({"input": [{"type": "user_input", "content": []}]}, "gemini-interactions"),
        ({"agent": "deep-research", "input": "Hello"}, "gemini-interactions"),
        ({"model": "gpt-5", "input": "Hello", "tools": [FUNCTION]}, "openai-responses"),
        ({"model": GEMINI, "input": "Hello", "instructions": "Hi"}, "openai-responses"),
        ({"model": f"openrouter/google/{GEMINI}", "input": "Hello"}, "openai-responses"),
        ({"prompt": {"id": "pmpt_1"}}, "openai-responses"),
        ({"messages": HELLO, "options": {"num_ctx": 8192}}, "ollama-chat"),
        ({"messages": [HELLO[0] | {"images": [PNG]}]}, "ollama-chat"),
        ({"prompt": "Hello", "keep_alive": "5m"}, "ollama-chat"),
        ({"model": GEMINI, "project": "p", "request": {"contents": "Hello"}}, "gemini"),
    ],
)
def test_the_api_is_told_from_the_body_in_any_key_order(body, api):
    found = estimate(body)
    assert found.api == api
    assert estimate(json.dumps(dict(reversed(body.items())))) == found


def test_a_body_that_is_read_as_another_api_lists_what_that_one_lacks():
    body = {"input": "Hello", "system_instruction": words(500), "previous_interaction_id": "i"}
    found = estimate(body, api="openai-responses")
    assert found.tokens > 500
    assert {entry.path for entry in found.unknown} == set(body) - {"input"}
    with pytest.raises(InvalidRequestError):
        estimate({"input": ["Hello"]}, api="openai-responses")


def test_a_wrapped_gemini_request_costs_what_the_one_inside_does():
    inner = {"contents": words(900), "generationConfig": {"maxOutputTokens": 77}}
    assert check({"model": GEMINI, "project": "p", "request": inner}) == check(inner, model=GEMINI)


@pytest.mark.parametrize(("model", "key"), [(EMBED, "input"), (INSTRUCT, "prompt")])
@pytest.mark.parametrize(
    ("given", "tokens"),
    [(words(9), 9), ([words(9), words(4)], 13), ([5, 6, 7], 3), ([[5, 6, 7], [8]], 4)],
)
def test_a_plain_prompt_has_no_framing(model, key, given, tokens):
    found = estimate({"model": model, key: given}, method="exact")
    assert (found.tokens, found.upper) == (tokens, tokens)


def test_an_embedding_models_limit_is_for_each_input():
    limit = tokguard.models.get(EMBED).max_input_tokens
    many = {"model": EMBED, "input": [words(limit)] * 5}
    verdict = check(many)
    assert (verdict.fits, verdict.headroom, verdict.reserve) == (True, 0, 0)
    assert (verdict.projected, verdict.estimate.tokens) == (limit, 5 * limit)
    assert pickle.loads(pickle.dumps(verdict)) == verdict
    assert held(many) == 5 * limit
    assert check({"model": EMBED, "input": [[1], [1] * (limit + 3), [1]]}).headroom == -3


def test_gemini_cuts_each_input_of_a_batch():
    model, entry = "gemini-embedding-001", {"content": {"parts": [{"text": words(9000)}]}}
    batch = {"model": model, "requests": [entry] * 3}
    assert estimate(batch).tokens == pytest.approx(27_000, rel=0.2)
    assert not check(batch)
    assert held(batch) == 3 * tokguard.models.get(model).max_input_tokens


def test_each_completion_of_each_prompt_is_held():
    body = {"model": INSTRUCT, "prompt": [[1], [2]], "max_tokens": 100, "n": 2, "best_of": 3}
    assert held(body) == 2 + 2 * 3 * 100


@pytest.mark.parametrize(
    "body",
    [
        {"prompt": "a", "suffix": words(500), "max_tokens": 77},
        {"prompt": words(500), "max_gen_len": 77},
        {"inputText": words(500), "textGenerationConfig": {"maxTokenCount": 77}},
        {"message": "a", "chat_history": [{"message": words(500)}], "max_tokens": 77},
        {
            "schemaVersion": "messages-v1",
            "messages": [{"role": "user", "content": [{"text": words(500)}]}],
            "inferenceConfig": {"max_new_tokens": 77},
        },
    ],
)
def test_each_makers_own_body_is_read(body):
    verdict = check(body, window=9000)
    assert (verdict.estimate.tokens, verdict.reserve) == (pytest.approx(500, rel=0.25), 77)


def test_an_interaction_costs_what_the_same_gemini_request_does():
    schema = {"type": "object", "description": words(100)}
    tool = {"name": "f", "description": words(200), "parameters": schema}
    call, image = {"id": "1", "name": "f"}, {"mime_type": "image/png", "data": PNG}
    interaction = {
        "system_instruction": words(300),
        "tools": [tool | {"type": "function"}],
        "response_format": {"type": "text", "schema": schema},
        "generation_config": {"max_output_tokens": 77},
        "input": [
            {
                "type": "user_input",
                "content": [{"type": "text", "text": words(400)}, image | {"type": "image"}],
            },
            call | {"type": "function_call", "arguments": {"q": words(500)}},
            {"type": "function_result", "call_id": "1", "name": "f", "result": {"a": words(600)}},
            {"type": "model_output", "content": [{"type": "text", "text": words(700)}]},
        ],
    }
    gemini = {
        "systemInstruction": words(300),
        "tools": [{"functionDeclarations": [tool]}],
        "generationConfig": {"responseJsonSchema": schema},
        "contents": [
            {"role": "user", "parts": [{"text": words(400)}, {"inline_data": image}]},
            {"role": "model", "parts": [{"functionCall": call | {"args": {"q": words(500)}}}]},
            {
                "role": "user",
                "parts": [{"functionResponse": call | {"response": {"a": words(600)}}}],
            },
            {"role": "model", "parts": [{"text": words(700)}]},
        ],
    }
    verdict = check(interaction, model=GEMINI)
    assert verdict.estimate.tokens == pytest.approx(estimate(gemini, model=GEMINI).tokens, abs=10)
    assert (verdict.reserve, verdict.estimate.unknown) == (77, ())


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"previous_interaction_id": "i"}, "previous_interaction_id"),
        ({"cached_content": "c"}, "cached_content"),
        ({"agent": "deep-research"}, "agent"),
        ({"tools": [{"type": "google_search"}]}, "tools[0]"),
        ({"input": {"type": "video", "uri": "https://example.com/v"}}, "input"),
    ],
)
def test_what_an_interaction_does_not_show_is_listed(fields, path):
    found = estimate({"model": GEMINI, "input": "Hello", **fields})
    assert [entry.path for entry in found.unknown] == [path]


def ollama(text, **options):
    messages = [{"role": "user", "content": text}]
    return {"model": "house-model:8b", "messages": messages, "options": options}


def test_ollamas_options_set_the_window_and_the_cap():
    verdict = check(ollama("Hello", num_ctx=4096, num_predict=100))
    assert (verdict.fits, verdict.window, verdict.reserve) == (True, 4096, 100)
    assert verdict.estimate.unknown == ()
    assert check(ollama("Hello", num_ctx=4096, num_predict=-1)).reserve == 1024
    assert check(ollama("Hello", num_ctx=4096), window=999).window == 999
    with pytest.raises(tokguard.UnknownModelError):
        check(ollama("Hello"))


def test_ollama_cuts_a_prompt_unless_it_is_told_not_to():
    request = ollama(words(9000), num_ctx=4096)
    assert not check(request)
    assert held(request) == 4096
    with pytest.raises(tokguard.ContextExceeded):
        held(request | {"truncate": False})


def test_ollamas_sdk_leaves_out_empty_content():
    def tokens(**content):
        request = ollama("Hello")
        request["messages"].insert(0, {"role": "system", **content})
        return estimate(request).tokens

    assert tokens() == tokens(content="")
    assert tokens(text=words(500)) > 500


def test_ollamas_own_fields_are_read():
    request = ollama("Hello")
    request["messages"][0]["images"] = [PNG]
    request["messages"].append({"role": "assistant", "content": "", "thinking": words(900)})
    found = estimate(request, model="gpt-4o")
    assert (found.breakdown["media"], found.unknown) == (765, ())
    generate = {"system": words(100), "prompt": words(200), "context": [1] * 300, "options": {}}
    assert estimate(generate, model="gpt-4o").tokens == pytest.approx(600, rel=0.1)
