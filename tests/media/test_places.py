"""A file costs the same in every place that it can sit, and its base64 is never text."""

import json
import socket

import pytest
import tokguard
from document_files import pdf
from media_files import image, mp4, wav
from media_requests import encoded, gemini

PNG, PDF, WAV, MP4 = image(1024, 1024, compress_level=0), pdf("", ""), wav(4), mp4(4)


def url(mime, file):
    return f"data:{mime};base64,{encoded(file)}"


def user(*content):
    return {"messages": [{"role": "user", "content": list(content)}]}


def chat_tool(part):
    return {"messages": [{"role": "tool", "tool_call_id": "1", "content": [part]}]}


def responses(part):
    return {"input": [{"role": "user", "content": [part]}]}


def output(kind, value):
    return {"input": [{"type": kind, "call_id": "1", "output": value}]}


def source(kind, mime, file):
    return {"type": kind, "source": {"type": "base64", "media_type": mime, "data": encoded(file)}}


def tool_result(block):
    return user({"type": "tool_result", "tool_use_id": "1", "content": [block]})


def inline(mime, file):
    return {"inlineData": {"mimeType": mime, "data": encoded(file)}}


def converse_result(block):
    return user({"toolResult": {"toolUseId": "1", "content": [block]}})


CHAT_IMAGE = {"type": "image_url", "image_url": {"url": url("image/png", PNG), "detail": "high"}}
INPUT_IMAGE = {"type": "input_image", "image_url": url("image/png", PNG), "detail": "high"}
INPUT_FILE = {"type": "input_file", "file_data": url("application/pdf", PDF)}
SCREENSHOT = {"type": "computer_screenshot", "image_url": url("image/png", PNG)}
CLAUDE_IMAGE = source("image", "image/png", PNG)
CLAUDE_PDF = source("document", "application/pdf", PDF)
GEMINI_IMAGE = inline("image/png", PNG)
CONVERSE_IMAGE = {"image": {"format": "png", "source": {"bytes": encoded(PNG)}}}

# By API and model: each request, and the tokens of its file.
PLACES = {
    ("openai-chat", "gpt-4o"): {
        "image": (user(CHAT_IMAGE), 765),
        "bare URL": (user({"type": "image_url", "image_url": url("image/png", PNG)}), 765),
        "tool": (chat_tool(CHAT_IMAGE), 765),
        "sound": (user({"type": "input_audio", "input_audio": {"data": encoded(WAV)}}), 43),
    },
    ("openai-chat", "openrouter/google/gemini-2.5-flash"): {
        "pdf": (user({"type": "file", "file": {"file_data": url("application/pdf", PDF)}}), 516),
        "video": (user({"type": "video_url", "video_url": {"url": url("video/mp4", MP4)}}), 1132),
    },
    ("openai-chat", "mistral-small-latest"): {
        "pdf": (user({"type": "document_url", "document_url": url("application/pdf", PDF)}), 22),
    },
    ("openai-responses", "gpt-4o"): {
        "image": (responses(INPUT_IMAGE), 765),
        "low detail": (responses({**INPUT_IMAGE, "detail": "low"}), 85),
        "function output": (output("function_call_output", [INPUT_IMAGE]), 765),
        "custom output": (output("custom_tool_call_output", [INPUT_IMAGE]), 765),
        "screenshot": (output("computer_call_output", SCREENSHOT), 765),
        "pdf": (responses(INPUT_FILE), 4),
        "pdf in output": (output("function_call_output", [INPUT_FILE]), 4),
    },
    ("anthropic-messages", "claude-sonnet-4-5"): {
        "image": (user(CLAUDE_IMAGE), 1372),
        "result": (tool_result(CLAUDE_IMAGE), 1372),
        "in a document": (
            user({"type": "document", "source": {"type": "content", "content": [CLAUDE_IMAGE]}}),
            1372,
        ),
        "pdf": (user(CLAUDE_PDF), 3142),
        "pdf in result": (tool_result(CLAUDE_PDF), 3142),
    },
    ("gemini", "gemini-3-flash-preview"): {
        "image": (gemini(GEMINI_IMAGE), 1089),
        "snake case": (
            gemini({"inline_data": {"mime_type": "image/png", "data": encoded(PNG)}}),
            1089,
        ),
        "system": ({"systemInstruction": {"parts": [GEMINI_IMAGE]}, **gemini({"text": "a"})}, 1089),
        "response": (gemini({"functionResponse": {"name": "f", "parts": [GEMINI_IMAGE]}}), 1089),
        "resolution": (
            {
                **gemini(GEMINI_IMAGE),
                "generationConfig": {"mediaResolution": "MEDIA_RESOLUTION_LOW"},
            },
            256,
        ),
        "pdf": (gemini(inline("application/pdf", PDF)), 1040),
        "sound": (gemini(inline("audio/wav", WAV)), 100),
        "video": (gemini(inline("video/mp4", MP4)), 356),
    },
    ("bedrock-converse", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"): {
        "image": (user(CONVERSE_IMAGE), 1372),
        "result": (converse_result(CONVERSE_IMAGE), 1372),
        "pdf": (user({"document": {"format": "pdf", "source": {"bytes": encoded(PDF)}}}), 3142),
    },
    ("bedrock-converse", "amazon.nova-lite-v1:0"): {
        "video": (user({"video": {"format": "mp4", "source": {"bytes": encoded(MP4)}}}), 1254),
    },
}


@pytest.mark.parametrize(
    ("api", "model", "place"), [(*key, place) for key, places in PLACES.items() for place in places]
)
def test_every_place(api, model, place):
    request, tokens = PLACES[api, model][place]
    found = tokguard.estimate(request, model=model, api=api)
    assert (found.breakdown["media"], found.unknown) == (tokens, ())
    assert found.tokens < tokens + 300
    # PHP's encoder escapes every slash.
    raw = json.dumps(request).replace("/", "\\/")
    assert tokguard.estimate(raw, model=model, api=api) == found


def test_boto3_passes_raw_bytes():
    request = user({"image": {"format": "png", "source": {"bytes": PNG}}})
    assert tokguard.estimate(request, model="claude-sonnet-4-5").breakdown["media"] == 1372


def test_a_screenshot_costs_what_the_model_that_reads_it_bills():
    request = user({"type": "image_url", "image_url": {"url": url("image/png", image(1000, 1000))}})
    assert tokguard.estimate(request, model="claude-sonnet-4-5").breakdown["media"] == 1299
    assert tokguard.estimate(request, model="gpt-4o").breakdown["media"] == 765


def test_an_image_by_url_is_allowed_for_and_not_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/cat.png"
        request = user({"type": "image_url", "image_url": {"url": address}})
        found = tokguard.estimate(request, model="gpt-4o")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert found.breakdown["media"] == 425
    assert found.upper >= 1445
    assert found.unknown[0].path.startswith("messages[0].content[0]")


def test_gemini_2_crops_no_picture_but_the_first():
    found = tokguard.estimate(gemini(*[GEMINI_IMAGE] * 3), model="gemini-2.0-flash")
    assert found.breakdown["media"] == 1290 + 2 * 258
