"""`fit`, `count` and `models`."""

import json
import re
from pathlib import Path

import pytest
import tokguard

EXAMPLE = Path(__file__).parents[2] / "examples/request.json"
BODY = json.loads(EXAMPLE.read_bytes())
WINDOW = tokguard.check(BODY, method="fast").projected - 1
TIGHT = ("--window", WINDOW, "--reserve", 0, "--method", "fast")


def test_fit_prints_the_trimmed_request_and_says_what_it_kept(run, write):
    result = run("fit", EXAMPLE, *TIGHT)
    fitted = tokguard.fit(BODY, window=WINDOW, reserve=0, method="fast")
    assert (result.status, result.objects) == (0, [fitted])
    dropped = tokguard.trim(BODY, window=WINDOW, reserve=0, method="fast", steps=["drop"]).dropped
    assert f"kept {11 - len(dropped)} of 11 messages" in result.err
    assert run("check", write("fitted.json", result.out.encode()), *TIGHT).status == 0


def test_fit_passes_a_request_that_fits_in_silence(run, write):
    body = {"model": "gpt-5", "input": "half an emoji \ud83d, and 汉字"}
    result = run("fit", write("a.json", body))
    assert (result.status, result.objects, result.err) == (0, [body], "")


def test_fit_keeps_batch_entries_and_leaves_out_what_cannot_fit(run, write):
    hopeless = {**BODY, "system": "word " * 10_000}
    entries = [{"custom_id": "a", "params": hopeless}, {"custom_id": "b", "params": BODY}]
    result = run("fit", write("a.jsonl", *entries), *TIGHT)
    fitted = tokguard.fit(BODY, window=WINDOW, reserve=0, method="fast")
    assert (result.status, result.objects) == (1, [{"custom_id": "b", "params": fitted}])
    assert re.search(r"a\.jsonl:1 \(a\): .*the system prompt", result.err)


@pytest.mark.parametrize("content", [b"{", b"{}"])
def test_fit_on_bad_input(run, write, content):
    assert run("fit", write("a.json", content))[:2] == (2, "")


def test_count_gives_each_file_and_a_total(run, write):
    files = write("a.txt", b"x" * 8_000), write("b.txt", b"y" * 40)
    lines = run("count", *files, "--method=wire").out.splitlines()
    assert [line.strip() for line in lines] == [
        "~2,000 tok  a.txt",
        "~10 tok  b.txt",
        "~2,010 tok  total",
    ]


def test_an_exact_count_has_no_tilde(run, write):
    name = write("a.txt", b"Stop at <|endoftext|> please.")
    assert run("count", name, "-m", "gpt-4o", "--method=exact").out.strip() == "11 tok  a.txt"


def test_count_ignores_a_byte_order_mark_and_crlf(run, write):
    name = write("a.txt", b"\xef\xbb\xbf" + b"abc\r\n" * 100)
    result = run("count", name, "--json", "--method=wire")
    assert result.objects == [{"file": "a.txt", "tokens": 100}]


def test_count_goes_on_past_a_bad_file(run, write):
    status, out, err = run("count", write("a.png", b"\x89PNG"), "missing", write("b.txt", b"hi"))
    assert status == 2
    assert "b.txt" in out
    assert re.fullmatch(r"tokguard: a\.png:1: not UTF-8.*\ntokguard: missing: cannot .*\n", err)


def test_count_with_no_vocabulary(run, write):
    result = run("count", write("a.txt", b"hi"), "-m", "gemini-2.5-flash", "--method=exact")
    assert (result.status, result.out) == (2, "")
    assert result.err.endswith('"gemini-2.5-flash"; leave out --method\n')


def test_models_shows_one(run):
    row = run("models", "GPT-5").out.splitlines()[1]
    assert row.split()[:4] == ["openai", "400,000", "272,000", "128,000"]
    assert run("models", "gpt-5", "--json").objects == [tokguard.models.get("gpt-5").to_dict()]


def test_models_lists_all(run):
    rows = [line.split() for line in run("models").out.splitlines()]
    assert len(rows) > 2_000
    assert ["openai", "128,000", "-", "16,384"] in [row[:4] for row in rows if row[-1] == "gpt-4o"]


def test_models_suggests_a_near_match(run):
    status, _, err = run("models", "gpt4o")
    assert status == 2
    assert "near matches: gpt-4o" in err


def test_no_command_is_a_usage_error(run):
    status, _, err = run()
    assert status == 2
    assert err.startswith("usage: tokguard")


def test_models_filters_by_words(run):
    found = run("models", "Bedrock HAIKU", "--json").objects
    assert len(found) > 1
    assert all(it["provider"] == "bedrock" and "haiku" in it["id"] for it in found)


def test_the_version_is_the_packages(run):
    assert re.fullmatch(r"\d+\.\d+\.\d+.*", tokguard.__version__)
    assert run("--version") == (0, f"tokguard {tokguard.__version__}\n", "")


def test_odd_ids_in_a_list_do_not_stop_the_search(run, write):
    ids = (" odd-id-spaced ", "gateway/odd-id-proxied")
    listed = write("odd.json", {"data": [{"id": id, "max_model_len": 99} for id in ids]})
    result = run("models", "odd-id", "--json", "--models", listed)
    assert (result.status, result.objects[0]["id"]) == (0, "odd-id-spaced")


def test_a_list_of_models_is_loaded_first(run, write):
    listed = write("served.json", {"data": [{"id": "from-a-list", "max_model_len": 4321}]})
    props = write("props.json", {"default_generation_settings": {"n_ctx": 2345}})
    lists = ("--models", listed, "--models", f"from-props={props}")
    for name, window in (("from-a-list", 4321), ("from-props", 2345)):
        assert run("models", name, "--json", *lists).objects[0]["context_window"] == window
    for bad in ("absent.json", write("bad.json", b"{"), props):
        result = run("models", "gpt-4o", "--models", bad)
        assert (result.status, result.out) == (2, "")
        assert result.err.startswith(f"tokguard: {bad}: ")
