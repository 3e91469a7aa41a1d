import itertools
import zipfile

import pytest
import tokguard
from document_files import (
    archive,
    docx,
    mapped_pdf,
    page_objects,
    pdf,
    shown,
    stream,
    write,
    write_packed,
)
from media_requests import cost, encoded, estimate_part, gemini, measured

PROSE = "\n".join(f"On day {day} the harbour master wrote down every ship." for day in range(40))
PAGE = stream(shown(PROSE))


def pages(file):
    tokens = measured(file, "gemini-2.5-flash", "application/pdf")
    assert tokens % 258 == 0
    return tokens // 258


def assert_text(file, text, *, within=0.02):
    """OpenAI bills a PDF's text and little else."""
    found = measured(file, "gpt-4o", "application/pdf")
    assert found == pytest.approx(tokguard.count(text, "gpt-4o"), rel=within, abs=20)


def test_pages_in_plain_and_compressed_objects():
    objects = page_objects([PAGE] * 7)
    assert pages(write(objects)) == pages(write_packed(objects)) == 7
    assert_text(write_packed(objects), PROSE * 7)


@pytest.mark.parametrize("writer", [write, write_packed])
def test_an_incremental_update_replaces_the_page_tree(writer):
    first = writer(page_objects([PAGE] * 5))
    shorter = write({2: b"<</Type/Pages/Count 2/Kids[10 0 R 12 0 R]>>"}, onto=first)
    assert pages(shorter) == 2
    assert pages(write(page_objects([PAGE] * 9), onto=shorter)) == 9


def test_a_nested_page_tree_is_counted_by_its_leaves():
    objects = page_objects([PAGE] * 3)
    objects[2] = b"<</Type/Pages/Count 1/Kids[4 0 R 14 0 R]>>"
    objects[4], objects[5] = b"<</Type/Pages/Kids 5 0 R>>", b"[10 0 R 12 0 R]"
    assert pages(write(objects)) == 3


def test_an_attached_pdf_is_not_taken_for_the_document():
    objects = page_objects([PAGE] * 2)
    objects[99] = stream(pdf(*"abcde", encoding="none"), encoding="none")
    assert pages(write(objects)) == 2


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: b"HTTP/1.1 200 OK\r\n\r\n" + file,
        lambda file: file.replace(b"startxref\n", b"startxref\n9"),
        lambda file: file.replace(b"/Length ", b"/Length 1"),
        lambda file: file.replace(b"\nendobj", b"", 2),
        lambda file: file.replace(b"\n", b"\r\n"),
        lambda file: file.replace(b"/Catalog", b"/Catalog/Title(the stream of 1 obj trailer)"),
    ],
)
def test_faults_that_pdf_readers_forgive(damage):
    file = damage(pdf(PROSE, PROSE, encoding="none"))
    assert pages(file) == 2
    assert_text(file, PROSE * 2)


@pytest.mark.parametrize("encoding", ["none", "flate", "ascii85"])
def test_text_in_each_encoding(encoding):
    assert_text(pdf(PROSE, encoding=encoding), PROSE)


@pytest.mark.parametrize("text", ["明天早上的火车从二号站台出发。" * 40, "Поезд ушёл. " * 40])
def test_text_in_a_font_with_its_own_codes(text):
    assert_text(mapped_pdf(text), text)


def test_a_font_mapped_by_ranges():
    codes = bytes(byte - 9 for byte in PROSE.encode()).hex().encode()
    objects = page_objects([stream(b"/F1 9 Tf <%b> Tj" % codes)], font=b"<</ToUnicode 4 0 R>>")
    objects[4] = stream(b"3 beginbfrange <00><5b><0009> <5c><5d>[<0065><0066>] <5e><70><0067>")
    assert_text(write(objects), PROSE)


def test_words_placed_apart_and_letters_kerned():
    words = b"-300".join(b"(%b)20(%b)" % (it[:2], it[2:]) for it in PROSE.encode().split())
    assert_text(write(page_objects([stream(b"[%b] TJ" % words)])), " ".join(PROSE.split()))


def test_text_in_a_form_and_after_an_inline_image():
    content = stream(b"BI /W 2 /H 1 ID ((EI( EI /X Do", length=b"6 0 R")
    objects = page_objects([content], resources=b"/XObject<</X 4 0 R>>")
    objects[4] = stream(shown(PROSE), b"/Subtype/Form")
    assert_text(write(objects), PROSE)


def test_a_sample_of_pages_stands_for_a_long_document():
    texts = ["Contents"] * 100 + [PROSE] * 200
    assert pages(pdf(*texts)) == 300
    assert_text(pdf(*texts), "\n".join(texts), within=0.05)


@pytest.mark.parametrize(("count", "period"), [(128, 2), (256, 2), (192, 3), (256, 4), (640, 10)])
@pytest.mark.parametrize("first", [0, 1])
def test_the_sample_sees_every_kind_of_page_however_they_alternate(count, period, first):
    texts = [PROSE if page % period == first else "Notes" for page in range(count)]
    assert_text(pdf(*texts), "\n".join(texts), within=0.08)


def test_odd_and_even_pages_that_differ_only_in_the_forms_they_draw():
    contents = [stream(b"/A Do", encoding="none"), stream(b"/B Do", encoding="none")] * 64
    forms = b"/XObject<</A 4 0 R/B 5 0 R>>"
    objects = page_objects(contents, resources=forms)
    objects[4], objects[5] = stream(shown(PROSE), b"/Subtype/Form"), stream(b"", b"/Subtype/Form")
    assert_text(write(objects), PROSE * 64)


@pytest.mark.parametrize(
    ("model", "size", "count", "tokens"),
    [
        ("claude-sonnet-4-5", (612, 792), 1, 1587),
        ("claude-sonnet-4-5", (612, 792), 3, 4697),
        ("gpt-4o-mini", (612, 792), 1, 4),
        ("gemini-2.0-flash", (595, 842), 1, 1290),
        ("gemini-2.0-flash", (612, 792), 77, 19866),
        ("gemini-3-flash-preview", (612, 792), 1, 520),
        ("gemini-3-flash-preview", (595, 842), 2, 2 * 532),
        ("bedrock/us.amazon.nova-2-lite-v1:0", (612, 792), 1, 2570),
    ],
)
def test_each_model_has_its_own_rate_for_pages(model, size, count, tokens):
    assert measured(pdf(*[""] * count, size=size), model) == tokens


def test_upper_allows_for_a_picture_of_each_page_from_gpt_5_4_on():
    file = pdf("", "")
    assert cost(file, "gpt-5.2").upper < 2 * 780 < cost(file, "gpt-5.4").upper


def test_a_scan_is_not_free_where_only_text_is_billed():
    objects = page_objects([stream(b"/I Do")] * 3, resources=b"/XObject<</I 4 0 R>>")
    objects[4] = stream(bytes(99), b"/Subtype/Image")
    assert measured(write(objects), "gpt-4o") == 4 + 3 * 765


@pytest.mark.parametrize(
    "file",
    [
        write(page_objects([PAGE] * 4), trailer=b"/Encrypt 9 0 R"),
        pdf(*[PROSE] * 4).replace(b"/FlateDecode", b"/LZWDecode  "),
    ],
    ids=["encrypted", "unknown filter"],
)
def test_unreadable_text_is_allowed_for_only_where_it_is_billed(file):
    assert pages(file) == 4
    found = cost(file, "gpt-4o")
    assert found.tokens == 4 + 4 * 500
    assert "text could not be read" in found.unknown[0].reason


def xlsx(text):
    strings = "".join(f"<si><t>{line}</t></si>" for line in text.splitlines())
    return archive({"xl/sharedStrings.xml": strings, "xl/worksheets/sheet1.xml": "<a/>"})


def pptx(text):
    slides = enumerate(text.splitlines())
    return archive({f"ppt/slides/slide{n}.xml": f"<a:p><a:t>{it}</a:t></a:p>" for n, it in slides})


@pytest.mark.parametrize(
    "file",
    [docx(PROSE), docx(PROSE, method=zipfile.ZIP_STORED), xlsx(PROSE), pptx(PROSE)],
    ids=["docx", "stored docx", "xlsx", "pptx"],
)
def test_office_files_cost_their_text(file):
    assert_text(file, PROSE, within=0.1)


CHINESE = "明天早上的火车从二号站台出发，请旅客提前十分钟到达车站。" * 200


@pytest.mark.parametrize("model", ["deepseek-chat", "zai/glm-4.6", "grok-4", "kimi-k2.5"])
@pytest.mark.parametrize("wrap", [docx, mapped_pdf])
def test_a_text_costs_the_same_inside_a_document(model, wrap):
    assert measured(wrap(CHINESE), model) == pytest.approx(tokguard.count(CHINESE, model), rel=0.02)


def test_characters_written_as_entities_cost_what_they_stand_for():
    escaped = CHINESE.encode("ascii", "xmlcharrefreplace").decode()
    assert measured(docx(escaped), "gpt-4o") == measured(docx(CHINESE), "gpt-4o")


@pytest.mark.parametrize("wrap", [docx, mapped_pdf])
def test_a_registered_tokenizer_counts_a_documents_text(wrap):
    tokguard.models.register("test-by-letters", tokenizer=len)
    request = gemini({"inlineData": {"mimeType": "", "data": encoded(wrap(CHINESE))}})
    found = tokguard.estimate(request, model="test-by-letters", method="exact")
    assert found.breakdown["media"] == pytest.approx(len(CHINESE), rel=0.02)


def test_a_remembered_document_costs_what_a_fresh_one_does():
    """Each way of reading one file, in turn and twice, beside a copy that was never seen."""
    file = pdf(PROSE, PROSE[:500], PROSE[:50])
    ways = itertools.product(
        ["gpt-4o", "gpt-5.4", "claude-sonnet-4-5", "gemini-2.5-flash", "gemini-3-flash-preview"],
        [{}, {"mediaResolution": {"level": "low"}}, {"documentMetadata": {"startPage": 2}}],
    )
    for number, (model, options) in enumerate(list(ways) * 2):
        known, fresh = (
            estimate_part(
                {"inlineData": {"mimeType": "application/pdf", "data": encoded(each)}, **options},
                model,
            )
            for each in (file, file + b"%% copy %d\n" % number)
        )
        assert known == fresh
    assert [bool(cost(file[:40], "gpt-4o", "application/pdf").unknown) for _ in "12"] == [True] * 2
