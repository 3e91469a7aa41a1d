"""Files that are out of sight, damaged, or made to cause work."""

import random
import time
import zlib

import pytest
from document_files import archive, docx, mapped_pdf, page_objects, pdf, stream, write, write_packed
from media_files import box, flac, fragmented_mp4, id3, image, mp3, mp4, ogg, png_header, wav, webm
from media_requests import cost, estimate_part, measured

MODELS = ["gpt-4o", "gpt-5.6", "claude-opus-4-7", "gemini-2.0-flash", "gemini-3-pro", "unheard-of"]
LARGE = {
    "image/png": png_header(4032, 3024),
    "application/pdf": pdf(*["A line of about ten tokens, more or less.\n" * 60] * 25),
    "audio/flac": flac(590),
    "video/mp4": mp4(590),
}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("mime", LARGE)
def test_a_remote_file_gets_a_typical_cost_and_a_cautious_one(model, mime):
    found = estimate_part({"fileData": {"mimeType": mime, "fileUri": "gs://bucket/file"}}, model)
    assert 0 < found.tokens <= measured(LARGE[mime], model) <= found.upper
    assert len(found.unknown) == 1


def test_a_remote_clip_is_billed_by_its_offsets():
    part = {
        "fileData": {"mimeType": "video/mp4", "fileUri": "gs://bucket/file"},
        "videoMetadata": {"startOffset": "1200s", "endOffset": "2400s"},
    }
    assert estimate_part(part, "gemini-3-pro").tokens == 1200 * (64 + 25)


@pytest.mark.parametrize("mime", LARGE)
@pytest.mark.parametrize(
    "file",
    [b"", "not base64!", bytes(999), png_header(0, 9), image(9, 9, "JPEG")[:99], pdf("a")[:99]],
    ids=["empty", "text", "zeros", "no width", "cut jpeg", "cut pdf"],
)
def test_a_damaged_file_is_never_a_silent_zero(file, mime):
    found = cost(file, "gemini-3-pro", mime)
    assert 0 < found.tokens <= found.upper
    assert len(found.unknown) == 1


@pytest.mark.parametrize("mime", ["application/pdf", "audio/amr", "video/x-flv"])
def test_the_allowance_for_an_unknown_format_grows_with_its_size(mime):
    small, large = (cost(bytes(size), "gemini-3-pro", mime).tokens for size in (10**6, 4 * 10**6))
    assert large == pytest.approx(4 * small, rel=0.01)


def with_objects(changes, content=b"", **options):
    return write(page_objects([stream(content)], **options) | changes)


def deflated(data):
    return b"<</Filter/FlateDecode/Length %d>>stream\n%b\nendstream" % (len(data), data)


def bomb():
    """A gigabyte of spaces."""
    packer = zlib.compressobj()
    first, more = (packer.compress(b" " * 2**20) + packer.flush(zlib.Z_FULL_FLUSH) for _ in "12")
    return first + more * 1023


def doubling_tree():
    levels = {n: b"<</Kids[%d 0 R %d 0 R]>>" % (n + 1, n + 1) for n in range(100, 200)}
    return with_objects({2: b"<</Count 1/Kids[100 0 R]>>", 200: b"<<>>"} | levels)


def form_loop(resources=b""):
    changes = {
        4: stream(b"/X Do " * 999, b"/Subtype/Form"),
        5: stream(bytes(10**6), encoding="none"),
    }
    return with_objects(changes, b"/X Do", resources=resources + b"/XObject<</X 4 0 R>>")


HOSTILE = {
    "huge png": lambda: png_header(2**32 - 1, 2**32 - 1),
    "thin png": lambda: png_header(2**32 - 1, 1),
    "endless jpeg": lambda: b"\xff\xd8" + b"\xff\xe0\0\2" * 10**6,
    "endless tags": lambda: id3(0) * 10**6,
    "endless mp3": lambda: mp3(1, stated=2**32 - 1),
    "endless ogg": lambda: ogg(10**14),
    "wav with no rate": lambda: wav(1)[:24] + bytes(8) + wav(1)[32:],
    "endless mp4": lambda: mp4(10**16, wide=True),
    "nested boxes": lambda: box(b"ftyp") + b"\0\0\0\0moov" * 10**6,
    "box inside its own header": lambda: box(b"ftyp") + b"\0\0\0\1free" + bytes(99),
    "endless webm": lambda: webm(1e300),
    "nested clusters": lambda: webm(0) + b"\x1f\x43\xb6\x75\xff" * 10**6,
    "content bomb": lambda: with_objects({11: deflated(bomb())}),
    "object stream bomb": lambda: with_objects(
        {4: deflated(bomb()).replace(b"<<", b"<</Type/ObjStm/N 999999999/First 0", 1)}
    ),
    "empty deflate blocks": lambda: with_objects(
        {11: deflated(b"x\x9c" + b"\2\x08\x20\x80\0" * 10**6)}
    ),
    "page tree loop": lambda: with_objects({2: b"<</Count 99999999999999999999/Kids[2 0 R]>>"}),
    "page tree that doubles": doubling_tree,
    "reference loop": lambda: with_objects({2: b"2 0 R"}),
    "form loop": form_loop,
    "form loop with many resources": lambda: form_loop(
        b"".join(b"/K%d 0" % n for n in range(60_000))
    ),
    "deep arrays": lambda: with_objects({2: b"[" * 10**6}),
    "many objects": lambda: b"%PDF-" + b"1 0 obj " * 10**6,
    "unclosed streams": lambda: b"%PDF-" + b"1 0 obj( stream " * 10**6,
    "zip bomb": lambda: archive({"word/document.xml": b"<a>b" * 10**7}),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_a_hostile_file_is_bounded(name):
    file = HOSTILE[name]()
    for model in ("claude-sonnet-4-5", "gemini-3-pro"):
        started = time.process_time()
        found = cost(file, model)
        assert time.process_time() - started < 1
        assert 0 < found.tokens <= found.upper < 2**33


def test_mutated_files_always_get_a_cost():
    files = [image(40, 30, kind) for kind in ("PNG", "JPEG", "GIF", "WEBP")]
    files += [wav(0.01), mp3(0.1, stated=4), flac(2), ogg(2), fragmented_mp4(3), webm(2, live=True)]
    files += [pdf("a", "b", encoding="none"), mapped_pdf("明天"), docx("a")]
    files += [write_packed(page_objects([stream(b"(a) Tj")]))]
    rng = random.Random(3)
    for file in files * 300:
        mutant = bytearray(file[: rng.randrange(len(file) * 4) + 1])
        for _ in range(rng.randrange(4)):
            at = rng.randrange(len(mutant))
            mutant[at : at + 4] = rng.choice([bytes(4), b"\xff" * 4, rng.randbytes(4)])
        found = cost(bytes(mutant), rng.choice(MODELS), rng.choice(list(LARGE)))
        assert 0 < found.tokens <= found.upper < 2**33
