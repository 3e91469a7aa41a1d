"""Small PDFs and office files, built to order."""

import base64
import io
import zipfile
import zlib

HELVETICA = b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>"
FILTERS = {
    "none": (b"", bytes),
    "flate": (b"/Filter/FlateDecode", zlib.compress),
    "ascii85": (
        b"/Filter[/ASCII85Decode/FlateDecode]",
        lambda data: base64.a85encode(zlib.compress(data), wrapcol=72) + b"~>",
    ),
}


def stream(data, entries=b"", *, encoding="flate", length=None):
    name, encode = FILTERS[encoding]
    data = encode(data)
    length = length or b"%d" % len(data)
    return b"<<%b%b/Length %b>>\nstream\n%b\nendstream" % (entries, name, length, data)


def shown(text):
    """Operators that draw `text` a line at a time."""
    lines = (line.encode("latin-1") for line in text.splitlines())
    return b"BT /F1 9 Tf 40 760 Td " + b"".join(b"(%b) Tj 0 -11 Td\n" % it for it in lines) + b"ET"


def page_objects(contents, *, size=(612, 792), resources=b"/Font<</F1 3 0 R>>", font=HELVETICA):
    """By number: catalogue 1, page tree 2, font 3, then from 10 each page and its content."""
    numbers = range(10, 10 + 2 * len(contents), 2)
    kids = b" ".join(b"%d 0 R" % number for number in numbers)
    inherited = b"/MediaBox[0 0 %d %d]/Resources<<%b>>" % (*size, resources)
    objects = {
        1: b"<</Type/Catalog/Pages 2 0 R>>",
        2: b"<</Type/Pages/Count %d/Kids[%b]%b>>" % (len(contents), kids, inherited),
        3: font,
    }
    for number, content in zip(numbers, contents, strict=True):
        objects[number] = b"<</Type/Page/Parent 2 0 R/Contents %d 0 R>>" % (number + 1)
        objects[number + 1] = content
    return objects


def write(objects, *, onto=b"%PDF-1.7\n", trailer=b""):
    """A PDF with a cross-reference table, or with `onto` an incremental update of one."""
    file, table = bytearray(onto), [b"xref\n0 1\n0000000000 65535 f \n"]
    for number, body in objects.items():
        table.append(b"%d 1\n%010d 00000 n \n" % (number, len(file)))
        file += b"%d 0 obj\n%b\nendobj\n" % (number, body)
    if b"startxref" in onto:
        trailer += b"/Prev " + onto.split()[-2]
    end = b"trailer\n<</Size 99999/Root 1 0 R%b>>\nstartxref\n%d\n%%%%EOF\n" % (trailer, len(file))
    return bytes(file + b"".join(table) + end)


def write_packed(objects):
    """A PDF whose plain objects are all in one compressed object stream."""
    pack, last = max(objects) + 1, max(objects) + 2
    streams = {number: body for number, body in objects.items() if body.endswith(b"endstream")}
    index, bodies, rows = b"", b"", {}
    for number in sorted(objects.keys() - streams.keys()):
        rows[number] = (2, pack, len(rows))
        index += b"%d %d " % (number, len(bodies))
        bodies += objects[number] + b"\n"
    streams[pack] = stream(index + bodies, b"/Type/ObjStm/N %d/First %d" % (len(rows), len(index)))
    file = b"%PDF-1.7\n"
    for number, body in streams.items():
        rows[number] = (1, len(file), 0)
        file += b"%d 0 obj\n%b\nendobj\n" % (number, body)
    rows[last] = (1, len(file), 0)
    table = b"".join(n.to_bytes(4, "big") for at in range(last + 1) for n in rows.get(at, (0,) * 3))
    table = stream(table, b"/Type/XRef/W[4 4 4]/Size %d/Root 1 0 R" % (last + 1))
    return file + b"%d 0 obj\n%b\nendobj\nstartxref\n%d\n%%%%EOF\n" % (last, table, len(file))


def pdf(*texts, encoding="flate", **options):
    """A page for each text."""
    contents = [stream(shown(text), encoding=encoding) for text in texts]
    return write(page_objects(contents, **options))


def mapped_pdf(text):
    """A page in a font with codes of its own, which only its ToUnicode map explains."""
    letters = sorted(set(text))
    pairs = [
        b"<%04x> <%b>" % (n, it.encode("utf-16-be").hex().encode()) for n, it in enumerate(letters)
    ]
    codes = b"".join(b"%04x" % letters.index(letter) for letter in text)
    font = b"<</Type/Font/Subtype/Type0/Encoding/Identity-H/ToUnicode 4 0 R>>"
    objects = page_objects([stream(b"BT /F1 9 Tf <%b> Tj ET" % codes)], font=font)
    objects[4] = stream(b"%d beginbfchar\n%b\nendbfchar" % (len(pairs), b"\n".join(pairs)))
    return write(objects)


def archive(parts, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as file:
        for name, content in parts.items():
            file.writestr(zipfile.ZipInfo(name), content, method)
    return out.getvalue()


def docx(text, **options):
    body = "".join(f"<w:p><w:r><w:t>{line}</w:t></w:r></w:p>" for line in text.splitlines())
    parts = {
        "word/styles.xml": "<a>unseen</a>" * 99,
        "word/document.xml": f"<w:body>{body}</w:body>",
    }
    return archive(parts, **options)
