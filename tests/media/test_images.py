import base64
import textwrap

import pytest
from media_files import heic, image, png_header
from media_requests import cost, encoded, measured

CLAUDE = "claude-sonnet-4-5"
# 22 by 11 patches and three markers. Pixtral's rows tell the width from the height.
SIZE, TOKENS, PIXTRAL_TOKENS = (600, 300), 245, 39 * 19


def jpeg_with_thumbnail():
    thumbnail = b"Exif\0\0" + image(16, 16, "JPEG")
    return image(*SIZE, "JPEG", exif=thumbnail, icc_profile=bytes(200_000))


FORMATS = {
    "png": lambda: image(*SIZE),
    "jpeg": lambda: image(*SIZE, "JPEG"),
    "progressive jpeg": lambda: image(*SIZE, "JPEG", progressive=True),
    "jpeg with a thumbnail and a long profile": jpeg_with_thumbnail,
    "jpeg with padding": lambda: image(*SIZE, "JPEG").replace(b"\xff\xc0", b"\0\0\xff\xff\xff\xc0"),
    "gif": lambda: image(*SIZE, "GIF"),
    "lossy webp": lambda: image(*SIZE, "WEBP"),
    "lossless webp": lambda: image(*SIZE, "WEBP", lossless=True),
    "extended webp": lambda: image(*SIZE, "WEBP", mode="RGBA"),
    "bmp": lambda: image(*SIZE, "BMP"),
    "heic": lambda: heic(*SIZE),
}


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_gives_its_size(name):
    file = FORMATS[name]()
    assert measured(file, CLAUDE, "image/png") == TOKENS
    assert measured(file, "pixtral-large-latest", "image/png") == PIXTRAL_TOKENS


@pytest.mark.parametrize(
    "spell",
    [
        lambda file: base64.urlsafe_b64encode(file).decode().rstrip("="),
        lambda file: base64.encodebytes(file).decode(),
        lambda file: "\r\n".join(textwrap.wrap(encoded(file), 64)),
        lambda file: f" {encoded(file)}\n",
    ],
)
def test_base64_as_encoders_write_it(spell):
    assert measured(spell(jpeg_with_thumbnail()), CLAUDE) == TOKENS


# The providers' own worked examples, and figures that their bills show.
@pytest.mark.parametrize(
    ("model", "size", "detail", "tokens"),
    [
        ("gpt-4o", (1024, 1024), "high", 765),
        ("gpt-4o", (2048, 4096), None, 1105),
        ("gpt-4o", (4096, 8192), "low", 85),
        ("gpt-4.1", (100, 100), None, 255),
        ("gpt-4o-mini", (640, 480), None, 14167),
        ("gpt-5", (640, 480), None, 350),
        ("o3", (640, 480), None, 375),
        ("gpt-4.1-mini", (1800, 2400), None, 4978),
        ("gpt-4.1-nano", (540, 360), None, 503),
        ("o4-mini", (640, 480), None, 517),
        ("gpt-5-mini", (640, 480), "low", 361),
        ("gpt-5-nano", (2560, 1669), None, 2233),
        ("gpt-5.2", (1024, 1024), None, 1230),
        # OpenAI's guide gives each of these less the marker of one token.
        ("gpt-5.2", (2048, 2048), None, 4916 + 1),
        ("gpt-5.2", (1920, 1080), None, 2448 + 1),
        ("gpt-4.1-mini", (2048, 2048), None, 6636 + 1),
        ("gpt-5.4", (2048, 2048), "low", 4916 + 1),
        ("gpt-5.6-sol", (4096, 512), "high", 615 + 1),
        ("gpt-6-astra", (4096, 512), "high", 2458 + 1),
        ("gpt-5.4", (3200, 3200), None, 3001),
        ("gpt-5.4", (3200, 3200), "original", 12001),
        ("gpt-5.5", (6400, 6400), None, 12001),
        ("gpt-5.5", (6400, 6400), "low", 309),
        ("gpt-5.6", (4800, 4800), None, 27001),
        (CLAUDE, (1000, 1000), None, 1299),
        (CLAUDE, (3840, 2160), None, 1563),
        ("bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0", (239, 178), None, 66),
        ("claude-opus-4-7", (2356, 1530), None, 4678),
        ("claude-opus-4-7", (3840, 2160), None, 4787),
        ("gemini-2.0-flash", (384, 384), None, 258),
        ("gemini-2.0-flash", (640, 480), None, 1290),
        ("gemini-2.0-flash", (540, 360), None, 1806),
        ("gemini-2.5-flash", (640, 480), None, 258),
        ("gemini-2.5-flash", (640, 480), "MEDIA_RESOLUTION_LOW", 66),
        ("vertex/gemini-2.5-flash", (640, 480), None, 1290),
        ("gemini-3-flash-preview", (1, 1), None, 1089),
        ("gemini-3-flash-preview", (400, 301), None, 1102),
        ("gemini-3-flash-preview", (900, 900), "MEDIA_RESOLUTION_LOW", 256),
        ("gemini-3-flash-preview", (900, 900), "MEDIA_RESOLUTION_ULTRA_HIGH", 2209),
        ("bedrock/amazon.nova-pro-v1:0", (800, 400), None, 782),
        ("bedrock/amazon.nova-pro-v1:0", (540, 360), None, 1822),
        ("bedrock/amazon.nova-pro-v1:0", (1300, 1300), None, 2602),
        ("bedrock/us.amazon.nova-2-lite-v1:0", (597, 566), None, 442),
        ("mistral-small-latest", (597, 566), None, 483),
        ("groq/meta-llama/llama-4-scout-17b-16e-instruct", (400, 301), None, 437),
        ("huggingface/Qwen/Qwen2.5-VL-72B-Instruct", (597, 566), None, 422),
        ("qwen3-vl-8b-instruct", (32, 32), None, 66),
        ("qwen3-vl-8b-instruct", (60, 30), None, 74),
        ("qwen3-vl-8b-instruct", (320, 320), None, 102),
        ("grok-4.3", (239, 178), None, 50),
        ("azure/grok-4-1-fast-non-reasoning", (239, 178), None, 258),
    ],
)
def test_each_model_has_its_own_formula(model, size, detail, tokens):
    assert measured(png_header(*size), model, detail=detail) == tokens


def test_upper_allows_for_every_patch_where_no_limit_is_documented():
    found = cost(png_header(2048, 2048), "gpt-5-mini")
    assert found.tokens < 1536 * 1.2 < 64 * 64 * 1.2 < found.upper


@pytest.mark.parametrize("size", [(64, 64), (1000, 1000), (4000, 3000)])
def test_an_unknown_model_allows_for_the_common_formulas(size):
    file = png_header(*size)
    known = [measured(file, it) for it in ("gpt-4o", "gpt-5.4", "claude-opus-4-7", "gemini-3-pro")]
    assert cost(file, "unheard-of").upper >= max(known)
