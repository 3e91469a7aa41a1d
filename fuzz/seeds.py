"""Writes the first inputs of each fuzz target into the folder given.

`tests/helpers` must be on PYTHONPATH.
"""

import json
import struct
import sys
import zipfile
import zlib
from pathlib import Path

# The tests' own builders, which have no annotations.
import document_files as documents  # type: ignore[import-not-found]
import media_files as media  # type: ignore[import-not-found]

SCHEMA = {
    "type": "object",
    "properties": {"a": {"type": "array", "items": {"anyOf": [{"enum": ["x", 1]}, {"$ref": "#"}]}}},
    "required": ["a"],
}


def media_seeds() -> list[bytes]:
    files = [media.image(40, 30, kind) for kind in ("PNG", "JPEG", "GIF", "WEBP")]
    files += [media.image(4, 3, "BMP"), media.image(4, 3, "WEBP", lossless=True)]
    files += [media.image(4, 3, "WEBP", mode="RGBA"), media.heic(900, 600)]
    files += [media.wav(0.01), media.aiff(2), media.flac(2), media.aac(0.3)]
    files += [media.id3(9) + media.mp3(0.1), media.mp3(0.1, stated=4)]
    files += [media.ogg(2, codec) for codec in ("opus", "vorbis", "flac")]
    files += [media.mp4(2), media.mp4(2, wide=True), media.fragmented_mp4(3)]
    files += [media.webm(2), media.webm(2, live=True)]
    files += [documents.docx("a b\nc"), documents.docx("a", method=zipfile.ZIP_STORED)]
    return [file + bytes([model, 0, 63, 7]) for file in files for model in (0, 8)]


def pdf_seeds() -> list[bytes]:
    # The target compresses what lies between these marks.
    documents.FILTERS["flate"] = (b"/Filter/FlateDecode", lambda data: b"{{" + data + b"}}")
    drawing = (
        rb"q 1 0 0 1 0 9 cm BT /F1 9 Tf 1 0 0 1 5 5 Tm [(a\101\n\() -300 <41>] TJ T* (b) ' ET "
        b"/X Do /I Do BI /W 1 ID x EI Q % note"
    )
    rich = documents.page_objects(
        [documents.stream(drawing, encoding="none")],
        resources=b"/Font<</F1 3 0 R>>/XObject<</X 5 0 R/I 6 0 R>>",
        font=b"<</Subtype/Type1/ToUnicode 4 0 R>>",
    )
    rich[4] = documents.stream(
        b"2 beginbfrange <41><5a><0061> <61><62>[<00660069><d83d>] endbfrange"
    )
    rich[5] = documents.stream(b"(form) Tj /X Do", b"/Subtype/Form", length=b"7 0 R")
    rich[6] = documents.stream(b"x", b"/Subtype/Image", encoding="none")
    plain = documents.pdf("one", "two", encoding="none")
    files = [
        plain,
        documents.write(rich),
        documents.write_packed(rich),
        documents.mapped_pdf("明天"),
    ]
    files += [documents.pdf("one", encoding="ascii85")]
    files += [documents.write({2: b"<</Kids[10 0 R 2 0 R]/Count 2>>"}, onto=plain)]
    return [file.removeprefix(b"%PDF-") for file in files]


def aws_event(name: bytes, payload: bytes) -> bytes:
    headers = b"\x0b:event-type\x07" + struct.pack(">H", len(name)) + name
    frame = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


def usage_seeds() -> list[bytes]:
    chat = {
        "prompt_tokens": 9,
        "completion_tokens": 2,
        "prompt_tokens_details": {"cached_tokens": 4},
    }
    tokens = {"input_tokens": 9, "output_tokens": 2, "cache_read_input_tokens": 4}
    gemini = {"promptTokenCount": 9, "candidatesTokenCount": 2, "thoughtsTokenCount": 1}
    streams = [
        [{"choices": [{"delta": {"content": "hé\n😀"}}]}, {"choices": [], "usage": chat}],
        [{"type": "response.output_text.delta", "delta": "a"}, {"response": {"usage": tokens}}],
        [{"message": {"usage": tokens}}, {"delta": {"text": "a"}}, {"error": {"type": "x"}}],
        [{"candidates": [{"content": {"parts": [{"text": "a"}]}}]}, {"usageMetadata": gemini}],
    ]
    bodies = [json.dumps(events).encode() for events in streams]
    for events, end in zip(streams, ["\n", "\r\n", "\r", "\n"], strict=True):
        bodies += [
            "".join(f"event: e{end}data: {json.dumps(it)}{end * 2}" for it in events).encode()
        ]
    # From the third on, events of one shape are read by the template of an earlier one.
    for delta in (
        '{"object":"chat.completion.chunk","choices":[{"delta":{"content":"%s"}}],"pad":"%s"}',
        '{"type":"response.output_text.delta","delta":"%s","sequence_number":1%s}',
        '{"candidates":[{"content":{"text":"%s"}}],"usageMetadata":{"candidatesTokenCount":1%s,'
        '"promptTokenCount":9,"promptTokensDetails":[{"modality":"AUDIO","tokenCount":4}]}}',
        '{"message":{"role":"assistant","content":"%s"},"created_at":"%s","done":false}',
    ):
        fills = [("a", ""), ("bc", "2"), ("\\n", "34"), ("", "5"), ("d", "")]
        bodies.append("".join(f"data: {delta % fill}\n\n" for fill in fills).encode())
    bodies += [
        aws_event(b"contentBlockDelta", b'{"delta":{"text":"a"}}')
        + aws_event(b"metadata", b'{"usage":{"inputTokens":9,"outputTokens":2}}'),
        aws_event(b"chunk", b'{"bytes":"eyJ1c2FnZSI6eyJpbnB1dF90b2tlbnMiOjl9fQ=="}'),
    ]
    return [body + b"\0\x21" for body in bodies]


def request_seeds() -> list[bytes]:
    png, schema = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAAB", {"$ref": "#/$defs/a", "$defs": {"a": SCHEMA}}
    tool, text = {"name": "f", "description": "d"}, {"type": "text", "text": "hé\n\ud83d😀"}
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    chat = {
        "messages": [
            {"role": "system", "content": "s", "name": "n"},
            {"role": "user", "content": [text, {"type": "image_url", "image_url": {"url": "a:b"}}]},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": "r"},
        ],
        "tools": [{"type": "function", "function": {**tool, "parameters": schema}}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "o", "schema": SCHEMA}},
        "tool_choice": "required",
        "max_tokens": 9,
        "n": 2,
    }
    image = {"type": "input_image", "image_url": f"data:image/png;base64,{png}", "detail": "low"}
    responses = {
        "instructions": "s",
        "input": [
            {"role": "user", "content": [image]},
            {"type": "reasoning", "summary": [], "encrypted_content": "abcd"},
            {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "1", "output": "r"},
        ],
        "tools": [{"type": "function", **tool, "parameters": schema}, {"type": "web_search"}],
    }
    use = {"type": "tool_use", "id": "1", "name": "f", "input": {"a": [1.5e3, True]}}
    document = {"type": "document", "source": {"type": "base64", "data": png}}
    messages = {
        "system": [{**text, "cache_control": {"ttl": "1h"}}],
        "cache_control": {"type": "ephemeral"},
        "messages": [
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "t"}, use]},
            {"role": "user", "content": [{"type": "tool_result", "content": [document]}]},
        ],
        "tools": [{**tool, "input_schema": schema, "defer_loading": True}],
        "thinking": {"type": "enabled", "budget_tokens": 9},
    }
    parts = [
        {"inlineData": {"mimeType": "text/plain", "data": png}},
        {"fileData": {"mimeType": "video/mp4"}, "videoMetadata": {"endOffset": "9s", "fps": 2}},
        {"functionCall": {"name": "f", "args": {}}, "thoughtSignature": "abcd"},
        {"functionResponse": {"name": "f", "response": {"a": 1}}},
    ]
    gemini = {
        "systemInstruction": {"parts": [{"text": "s"}]},
        "contents": [{"role": "user", "parts": parts}],
        "tools": [{"functionDeclarations": [{**tool, "parameters": SCHEMA}]}],
        "generationConfig": {"maxOutputTokens": 9, "responseSchema": SCHEMA},
    }
    blocks = [
        {"toolUse": {"toolUseId": "1", "name": "f", "input": {}}},
        {"toolResult": {"content": [{"json": {}}, {"image": {"source": {"bytes": png}}}]}},
    ]
    converse = {
        "system": [{"text": "s"}],
        "messages": [{"role": "user", "content": blocks}],
        "toolConfig": {"tools": [{"toolSpec": {**tool, "inputSchema": {"json": schema}}}]},
    }
    edit = {"type": "clear_tool_uses_20250919", "trigger": {"value": 1}, "keep": {"value": 0}}
    edited = {
        "context_management": {"edits": [{"type": "clear_thinking_20251015"}, edit]},
        "messages": [
            {"role": "system", "content": "s", "clear_at": "next_user_message"},
            {"role": "assistant", "content": [{"type": "compaction", "content": "c"}, use]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1"}]},
        ],
    }
    interaction = {
        "system_instruction": "s",
        "generation_config": {"max_output_tokens": "9"},
        "input": [
            {"type": "user_input", "content": [text, {"type": "image", "data": png}]},
            {"type": "thought", "signature": "abcd", "summary": [text]},
            {"type": "function_result", "call_id": "1", "result": {"a": 1}},
        ],
    }
    ollama = {
        "messages": [{"role": "user", "content": "u", "images": [png], "thinking": "t"}],
        "options": {"num_ctx": 99, "num_predict": -1},
        "extra_body": {"google": {"cached_content": "c"}, "transforms": ["middle-out"]},
    }
    completion = {"prompt": ["p", "q"], "suffix": "s", "best_of": 2}
    embeddings = [{"input": [[1, 2], [3]]}, {"requests": [{"content": {"parts": parts}}]}]
    bodies = [chat, responses, messages, gemini, converse]
    bodies += [edited, interaction, ollama, completion, *embeddings]
    # The last byte leaves the API to be told from the body.
    return [json.dumps(body).encode() + bytes([n, 17]) for n, body in enumerate(bodies)]


def dialect_seeds() -> list[bytes]:
    seeds = [
        b'{"stream":true,"stream_options":{"include_usage":false},"request":{"model":"m"}}',
        b'{"input":{"invokeModel":{"body":"e30="}},"setup":{"model":"m"},"type":"response.create"}',
        b'--b\r\nContent-Disposition: form-data; name="model"\r\n\r\nwhisper-1\r\n--b--',
        b'data: {"choices":[{"delta":{"content":"a"}}],"usage":null}\n\n'
        b'data: {"choices":[],"usage":{}}\r\n\r\ndata: [DONE]\n\n',
        b"/v1/projects/p/locations/l/publishers/google/models/%67:countTokens?alt=sse",
        b"/openai/deployments/d/chat/completions",
        b"/model/arn%3Aaws%2Fm/converse-stream",
        b"br;q=1, gzip",
    ]
    return [seed + b"\x21" for seed in seeds]


def json_seeds() -> list[bytes]:
    return [seed[:-2] for seed in request_seeds()]


if __name__ == "__main__":
    for seeds in (dialect_seeds, json_seeds, media_seeds, pdf_seeds, request_seeds, usage_seeds):
        folder = Path(sys.argv[1], seeds.__name__.removesuffix("_seeds"))
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds()):
            (folder / f"seed-{number}").write_bytes(seed)
