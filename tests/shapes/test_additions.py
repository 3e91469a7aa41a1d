"""Whatever adds to the prompt is counted or listed, and nothing is listed without cause."""

import base64
import random

import pytest
from core_shapes import chat
from media_files import png_header
from tokguard import estimate

CLAUDE, GEMINI = "claude-sonnet-4-5", "gemini-3-flash-preview"
PROSE = " word" * 1000
PNG = base64.b64encode(png_header(1024, 1024)).decode()


def blob(chars):
    return base64.b64encode(random.Random(0).randbytes(chars * 3 // 4)).decode()


def responses(**fields):
    return {"model": "gpt-5", "input": "Hello", **fields}


LISTED = {
    "multi_agent": responses(multi_agent={"enabled": True}),
    "reasoning.mode": responses(reasoning={"mode": "pro"}),
    "data_sources": chat("Hello", data_sources=[{"type": "azure_search"}]),
    "enable_search": chat("Hello", enable_search=True),
    "extra_body.enable_search": chat("Hello", extra_body={"enable_search": True}),
    "plugins": responses(plugins=[{"id": "web"}]),
    "chat_template": chat("Hello", chat_template="{{ messages }}"),
    "chat_template_kwargs": chat("Hello", chat_template_kwargs={"documents": [PROSE]}),
    "extra_body.google.cached_content": chat(
        "Hello", extra_body={"google": {"cached_content": "c"}}
    ),
    "extra_body.extra_body.google.cached_content": chat(
        "Hello", extra_body={"extra_body": {"google": {"cached_content": "c"}}}
    ),
}


@pytest.mark.parametrize("path", LISTED)
def test_an_extension_that_adds_to_the_prompt_is_listed_with_an_allowance(path):
    request = LISTED[path]
    bare = {key: request[key] for key in ("model", "input", "messages") if key in request}
    found = estimate(request)
    assert [entry.path for entry in found.unknown] == [path]
    assert found.upper > estimate(bare).upper


@pytest.mark.parametrize(
    "fields",
    [
        {"enable_search": False},
        {"multi_agent": {"enabled": False}},
        {"data_sources": []},
        {"search_parameters": {"mode": "off"}},
        {"chat_template_kwargs": {"enable_thinking": False}},
    ],
)
def test_an_extension_that_is_off_changes_nothing(fields):
    assert estimate(chat("Hello", **fields)) == estimate(chat("Hello"))


SIGNATURE = blob(8000)
IN_ID = {"id": f"call_1__thought__{SIGNATURE}"}
IN_FIELDS = {"provider_specific_fields": {"thought_signature": SIGNATURE}}
ON_MESSAGE = {"provider_specific_fields": {"thought_signatures": [SIGNATURE]}}


def signed(model, call=(), function=(), message=()):
    function = {"name": "f", "arguments": "{}", **dict(function)}
    call = {"id": "call_1", "type": "function", "function": function, **dict(call)}
    messages = [
        {"role": "user", "content": "Go"},
        {"role": "assistant", "tool_calls": [call], **dict(message)},
        {"role": "tool", "tool_call_id": call["id"], "content": "Done"},
    ]
    return estimate(messages, model=model).tokens


@pytest.mark.parametrize(
    "places",
    [
        {"call": IN_ID},
        {"call": IN_FIELDS},
        {"function": IN_FIELDS},
        {"message": ON_MESSAGE},
        {"call": IN_ID | IN_FIELDS, "message": ON_MESSAGE},
    ],
)
def test_a_gateways_signature_counts_once_and_only_for_gemini(places):
    own = signed(GEMINI, {"extra_content": {"google": {"thought_signature": SIGNATURE}}})
    assert signed(GEMINI, **places) == own > 1000
    assert signed("gpt-4o", **places) == signed("gpt-4o")


@pytest.mark.parametrize("key", ["schema", "jsonSchema"])
def test_geminis_schema_counts_in_a_list_of_formats(key):
    def upper(config):
        return estimate({"contents": "Hello", "generationConfig": config}, model=GEMINI).upper

    schema = {"type": "object", "description": PROSE}
    listed = upper({"responseFormat": [{"text": {key: schema}}]})
    assert listed == upper({"responseJsonSchema": schema}) > 1000


@pytest.mark.parametrize(
    ("kind", "inner", "key"),
    [
        ("code_execution_tool_result", "encrypted_code_execution_result", "encrypted_stdout"),
        ("advisor_tool_result", "advisor_redacted_result", "encrypted_content"),
    ],
)
@pytest.mark.parametrize("chars", [30_000, 300_000])
def test_an_encrypted_result_grows_with_its_size(kind, inner, key, chars):
    def found(kind, content):
        return estimate(chat([{"type": kind, "tool_use_id": "1", "content": content}], CLAUDE))

    page = {"type": "web_search_result", "encrypted_content": blob(chars)}
    result = found(kind, {"type": inner, key: blob(chars)})
    assert result.tokens == pytest.approx(found("web_search_tool_result", [page]).tokens, abs=50)
    assert result.breakdown["media"] == 0


@pytest.mark.parametrize(
    "fields",
    [
        {"image": f"data:image/png;base64,{PNG}"},
        {"image": PNG, "mediaType": "image/png"},
        {"base64": PNG, "mime_type": "image/png"},
    ],
)
def test_an_image_is_found_in_the_frameworks_spellings(fields):
    found = estimate(chat([{"type": "image", **fields}]))
    assert (found.breakdown["media"], found.unknown) == (765, ())


@pytest.mark.parametrize(
    "item",
    [
        {"type": "shell_call", "action": {"commands": [PROSE]}},
        {"type": "shell_call_output", "output": [{"stdout": PROSE, "stderr": ""}]},
        {"type": "local_shell_call", "action": {"type": "exec", "command": [PROSE]}},
        {"type": "local_shell_call_output", "output": PROSE},
        {"type": "apply_patch_call", "operation": {"type": "create_file", "diff": PROSE}},
        {"type": "apply_patch_call_output", "status": "completed", "output": PROSE},
        {"type": "computer_call", "actions": [{"type": "type", "text": PROSE}]},
        {"type": "mcp_approval_response", "approve": False, "reason": PROSE},
        {"type": "function_call_output", "output": [{"type": "browser_state", "tabs": [PROSE]}]},
    ],
    ids=lambda item: item["type"],
)
def test_an_item_that_the_caller_runs_is_counted_and_not_listed(item):
    found = estimate(responses(input=[item | {"call_id": "c"}]))
    assert (found.tokens, found.unknown) == (pytest.approx(1000, rel=0.15), ())


@pytest.mark.parametrize("signature", [SIGNATURE, "A" * len(SIGNATURE)], ids=["random", "padded"])
def test_a_signature_in_a_calls_id_counts_once_in_every_shape(signature):
    id = f"call_1__thought__{signature}"
    blocks = [
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": id, "name": "f", "input": {}}],
        },
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": id, "content": "Done"}],
        },
    ]
    items = [
        {"type": "function_call", "call_id": id, "name": "f", "arguments": "{}"},
        {"type": "function_call_output", "call_id": id, "output": "Done"},
    ]
    found = [estimate(each, model=GEMINI).tokens for each in (blocks, items)]
    assert [*found, signed(GEMINI, {"id": id})] == pytest.approx(
        [signed(GEMINI, IN_ID)] * 3, abs=20
    )


@pytest.mark.parametrize("data", [PROSE, {"text": PROSE}], ids=["text", "fields"])
def test_coheres_document_is_read_as_data(data):
    found = estimate(chat([{"type": "document", "document": {"data": data}}]))
    assert 1000 < found.tokens <= found.upper < 1300
    assert not found.unknown


def test_context_edits_in_an_extra_body_apply():
    messages = [{"role": "user", "content": "Go"}]
    for id in "abcdef":
        call = {"type": "tool_use", "id": id, "name": "f", "input": {}}
        result = {"type": "tool_result", "tool_use_id": id, "content": PROSE * 40}
        messages += [
            {"role": "assistant", "content": [call]},
            {"role": "user", "content": [result]},
        ]
    body = {"model": CLAUDE, "messages": messages}
    edits = {"context_management": {"edits": [{"type": "clear_tool_uses_20250919"}]}}
    assert estimate(body | {"extra_body": edits}).tokens == estimate(body | edits).tokens < 130_000
