"""What a request says about a file that changes its cost."""

import pytest
import tokguard
from document_files import pdf
from media_files import flac, mp4, png_header, wav
from media_requests import encoded, estimate_part, measured

GEMINI_3 = "gemini-3-flash-preview"
PAGE_TOKENS = 520
PROSE = "The ferry leaves at a quarter past nine.\n" * 40
HUNDRED_PAGES = pdf(*[PROSE] * 10, *[""] * 90)


def inline(file, mime):
    return {"inlineData": {"mimeType": mime, "data": encoded(file)}}


def tokens(part, model=GEMINI_3):
    found = estimate_part(part, model)
    assert not found.unknown
    return found.tokens


@pytest.mark.parametrize(
    ("part", "expected"),
    [
        (inline(png_header(900, 900), "image/png"), 2240),
        (inline(pdf("", "", ""), "application/pdf"), 3 * 2240),
        (inline(mp4(10), "video/mp4"), 10 * (2240 + 25)),
    ],
    ids=["image", "pdf", "video"],
)
@pytest.mark.parametrize(
    "resolution",
    [{"mediaResolution": {"numTokens": 2240}}, {"media_resolution": {"num_tokens": "2240"}}],
)
def test_a_stated_number_of_tokens_holds_for_each_picture(part, resolution, expected):
    assert tokens(part | resolution) == expected


@pytest.mark.parametrize(
    ("metadata", "pages"),
    [
        ({"startPage": 3, "endPage": 4}, 2),
        ({"start_page": "3", "end_page": "4"}, 2),
        ({"startPage": 91}, 10),
        ({"endPage": 7}, 7),
        ({"startPage": 99, "endPage": 10**12}, 2),
        ({}, 100),
        # A range that picks nothing is not free.
        ({"startPage": 5, "endPage": 4}, 100),
        ({"startPage": 101}, 100),
        ({"startPage": -1, "endPage": 0}, 100),
    ],
)
def test_only_the_pages_in_the_range_are_billed(metadata, pages):
    part = inline(HUNDRED_PAGES, "application/pdf") | {"documentMetadata": metadata}
    assert tokens(part) == pages * PAGE_TOKENS


def test_a_range_gives_the_length_of_a_remote_document():
    part = {
        "fileData": {"mimeType": "application/pdf", "fileUri": "gs://bucket/file"},
        "documentMetadata": {"startPage": 101, "endPage": 160},
    }
    assert estimate_part(part, GEMINI_3).tokens == 60 * PAGE_TOKENS


@pytest.mark.parametrize(
    ("layers", "pictures"), [(["PAGE_TEXT"], 0), (["PAGE_IMAGE", "PAGE_TEXT"], 2)]
)
def test_the_text_of_the_chosen_pages_is_billed_when_it_is_asked_for(layers, pictures):
    metadata = {"startPage": 1, "endPage": 2, "contentLayers": layers}
    found = tokens(inline(HUNDRED_PAGES, "application/pdf") | {"documentMetadata": metadata})
    text = tokguard.count(PROSE * 2, GEMINI_3)
    assert found == pytest.approx(text + pictures * PAGE_TOKENS, abs=50)


@pytest.mark.parametrize(
    ("mime", "bytes_a_second"),
    [
        ("audio/pcm;rate=24000", 48_000),
        ("audio/pcm", 32_000),
        ("audio/L16; codec=pcm; rate=8000; channels=2", 32_000),
        ("audio/mulaw", 8_000),
    ],
)
def test_bare_samples_are_timed_by_their_media_type(mime, bytes_a_second):
    samples = b"\xff\xfb\x90\x00" * (15 * bytes_a_second)  # as an MP3 frame would begin
    assert measured(samples, "gemini-2.5-flash", mime) == 1920


@pytest.mark.parametrize(
    ("kind", "file", "fields", "expected"),
    [
        (
            "audio",
            bytes(960_000),
            {"mime_type": "audio/l16", "sample_rate": 24_000, "channels": 2},
            10 * 25,
        ),
        ("audio", flac(100), {"processing": {"type": "static", "end_offset": "4s"}}, 4 * 25),
        ("video", mp4(10), {"processing": {"type": "static", "fps": 3}}, 30 * 64 + 10 * 25),
        ("video", mp4(10), {"processing": "static"}, 10 * (64 + 25)),
        (
            "document",
            HUNDRED_PAGES,
            {"processing": {"page_options": {"start_page": 99}}},
            2 * PAGE_TOKENS,
        ),
    ],
    ids=["rate", "offset", "fps", "no options", "pages"],
)
def test_an_interactions_block_has_the_same_options(kind, file, fields, expected):
    request = {"model": GEMINI_3, "input": [{"type": kind, "data": encoded(file), **fields}]}
    assert tokguard.estimate(request, api="gemini-interactions").breakdown["media"] == expected


def test_a_wav_file_labelled_as_bare_samples_goes_by_its_header():
    assert measured(wav(3), GEMINI_3, "audio/pcm;rate=48000") == measured(wav(3), GEMINI_3)


def test_a_rate_of_zero_gets_an_allowance():
    assert estimate_part(inline(bytes(99), "audio/pcm;rate=0"), GEMINI_3).unknown


def test_only_the_chosen_part_of_a_sound_is_billed():
    clip = {"audioMetadata": {"startOffset": "10s", "endOffset": "30s"}}
    assert tokens(inline(flac(100), "audio/flac") | clip) == 20 * 25


def converse_result(model, *beside):
    document = {"document": {"name": "a", "format": "pdf", "source": {"bytes": pdf(PROSE)}}}
    result = {"toolResult": {"toolUseId": "1", "content": [document, *beside]}}
    request = {"modelId": model, "messages": [{"role": "user", "content": [result]}]}
    return tokguard.estimate(request, api="bedrock-converse")


def test_claude_on_converse_is_billed_for_a_results_pdf_only_beside_text():
    claude = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
    alone, beside_text = converse_result(claude), converse_result(claude, {"text": "Here."})
    assert alone.breakdown["media"] == 7
    assert 1555 < beside_text.breakdown["media"] < alone.upper
    llama = converse_result("us.meta.llama4-maverick-17b-instruct-v1:0")
    assert llama.breakdown["media"] > 300
