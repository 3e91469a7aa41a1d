"""PDFs that qpdf has encrypted, under each revision of the standard."""

import io

import pikepdf
import pytest
from document_files import pdf
from media_requests import cost, measured

PAGES = [f"Page {number}. " + "The tide came in at noon.\n" * 30 for number in range(50)]
PLAIN = pdf(*PAGES)
RC4 = {"aes": False, "metadata": False}
SCHEMES = {
    "rc4-40": {"R": 2, **RC4},
    "rc4-128": {"R": 3, **RC4},
    "rc4-filter": {"R": 4, **RC4},
    "aes-128": {"R": 4},
    "aes-128-plain-metadata": {"R": 4, "metadata": False},
    "aes-256": {"R": 6},
}


def encrypted(scheme, *, password="", packed=True, linearize=False):
    modes = pikepdf.ObjectStreamMode
    out = io.BytesIO()
    with pikepdf.open(io.BytesIO(PLAIN)) as document:
        document.save(
            out,
            encryption=pikepdf.Encryption(owner="owner", user=password, **SCHEMES[scheme]),
            object_stream_mode=modes.generate if packed else modes.disable,
            linearize=linearize,
        )
    assert (b"/ObjStm" in out.getvalue()) == packed
    return out.getvalue()


@pytest.mark.parametrize("layout", [{}, {"packed": False}, {"linearize": True}], ids=str)
@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_pdf_that_opens_without_a_password_costs_what_it_did_before(scheme, layout):
    file = encrypted(scheme, **layout)
    assert measured(file, "gemini-2.5-flash") == 50 * 258
    assert measured(file, "gpt-4o") == pytest.approx(measured(PLAIN, "gpt-4o"), rel=0.01)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_pages_behind_a_password_are_inferred_and_listed_as_unknown(scheme):
    file = encrypted(scheme, password="secret")
    found = cost(file, "gemini-2.5-flash")
    assert found.tokens == 50 * 258
    assert "needs a password" in found.unknown[0].reason
    assert cost(file, "gpt-4o").tokens == 4 + 50 * 500


def test_a_page_tree_in_the_clear_is_counted_whatever_the_password():
    assert measured(encrypted("aes-256", password="secret", packed=False), "gemini-2.5-flash") == (
        50 * 258
    )
