import json
import re
from pathlib import Path

import pytest
import tokguard

EXAMPLE = Path(__file__).parents[2] / "examples/request.json"
SMALL = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Grüß dich"}]}
LARGE = {"model": "gpt-4", "messages": [{"role": "user", "content": "word " * 10_000}]}


def as_json(verdict):
    return json.loads(json.dumps(verdict.to_dict()))


def test_the_report_has_the_verdict_a_bar_and_the_breakdown(run):
    verdict = tokguard.check(EXAMPLE.read_bytes())
    status, out, err = run("check", EXAMPLE)
    assert (status, err, out.splitlines()[0]) == (0, "", str(verdict))
    assert re.search(r"\[#+=+\.+\]  \d% of 200,000", out)
    for part in ("system", "messages", "tools"):
        assert re.search(rf"{part} +{verdict.estimate.breakdown[part]:,} ", out)
    assert re.search(rf"headroom +{verdict.headroom:,}\n", out)
    assert out.isascii()
    assert "\x1b" not in out


def test_the_status_and_the_bar_turn_at_the_same_token(run):
    edge = tokguard.check(EXAMPLE.read_bytes(), method="fast").projected + 100
    for window, status, percent in ((edge, 0, "100%"), (edge - 1, 1, "101%")):
        result = run("check", EXAMPLE, "--window", window, "--reserve", 100, "--method", "fast")
        assert result.status == status
        assert re.search(rf"\[[#=]{{48}}\]  {percent}", result.out)


def test_the_bar_is_of_the_input_cap_where_that_is_the_nearer_limit(run):
    out = run("check", EXAMPLE, "--model=gpt-5").out
    assert re.search(r"\[#\.+\]  1% of 272,000", out)
    assert "reserve" not in out


def test_options_reach_the_check(run):
    given = {"model": "gpt-4o", "api": "anthropic-messages", "method": "wire", "reserve": 0}
    flags = (f"--{name}={value}" for name, value in given.items())
    expected = tokguard.check(EXAMPLE.read_bytes(), **given, window=32_000)
    assert run("check", EXAMPLE, "--json", "--window=32k", *flags).objects == [as_json(expected)]


@pytest.mark.parametrize("written", ["1000000", "1,000,000", "1_000_000", "1000k", "1M"])
def test_a_window_as_people_write_it(run, written):
    assert run("check", EXAMPLE, "--json", "--window", written).objects[0]["window"] == 10**6


@pytest.mark.parametrize("written", ["0", "-5", "1.5", "1,00", "lots", "9" * 30])
def test_a_window_that_is_not_a_count(run, written):
    status, _, err = run("check", EXAMPLE, f"--window={written}")
    assert status == 2
    assert "is not a whole number" in err


def test_content_out_of_sight_is_listed(run, write):
    body = {"model": "gpt-5", "input": "Go on.", "previous_response_id": "resp_1"}
    assert "previous_response_id: " in run("check", write("a.json", body)).out


def test_a_repeated_key_counts_as_it_does_in_the_library(run, write):
    raw = b'{"model": "gpt-4o", "messages": [{"role": "user", "content": "a b c", "content": ""}]}'
    assert run("check", write("a.json", raw), "--json").objects == [as_json(tokguard.check(raw))]


def test_json_lines_get_a_line_each_and_a_total(run, write):
    status, out, _ = run("check", write("a.jsonl", SMALL, b"\n", LARGE))
    first, second, total = out.splitlines()
    tokens = sum(tokguard.check(body).estimate.tokens for body in (SMALL, LARGE))
    assert status == 1
    assert re.match(r"fits .* a\.jsonl:1  gpt-4o$", first)
    assert re.match(rf"OVER .* a\.jsonl:3  gpt-4, {-tokguard.check(LARGE).headroom:,} over", second)
    assert re.match(rf"total +~{tokens:,} tok  2 requests: 1 fit, 1 over$", total)


def test_a_bad_line_is_named_and_the_rest_are_checked(run, write):
    wrong = {"model": "gpt-4o", "messages": [{"role": "user", "content": 5}]}
    result = run("check", write("a.jsonl", b"{oops\n", LARGE, wrong, SMALL), "--json")
    *rows, last = result.objects
    assert result.status == 2
    assert [row.get("fits") for row in rows] == [None, False, None, True]
    assert "a.jsonl:1: not valid JSON at column 2" in result.err
    assert "a.jsonl:3: messages[0].content: " in result.err
    assert [last["total"][key] for key in ("requests", "fit", "over", "errors")] == [4, 1, 1, 2]


OPENAI = {"custom_id": "job-1", "method": "POST", "url": "/v1/chat/completions", "body": SMALL}
ANTHROPIC = {"custom_id": "job-1", "params": SMALL}


@pytest.mark.parametrize(
    ("content", "label"),
    [
        (OPENAI, "job-1"),
        (ANTHROPIC, "job-1"),
        ({"requests": [ANTHROPIC]}, "job-1"),
        ([OPENAI], "job-1"),
        ({"key": "job-1", "request": SMALL}, "job-1"),
        ({"recordId": "job-1", "modelInput": SMALL}, "job-1"),
        ([SMALL], "[0]"),
    ],
)
def test_batch_files(run, write, content, label):
    row, last = run("check", write("batch", content), "--json").objects
    assert (row["id"], row["estimate"]) == (label, as_json(tokguard.check(SMALL))["estimate"])
    assert last["total"]["fit"] == 1


def test_an_indented_array_named_as_json_lines(run, write):
    name = write("a.jsonl", json.dumps([OPENAI] * 2, indent=2).encode())
    assert run("check", name, "--json").objects[-1]["total"]["fit"] == 2


def test_an_embeddings_batch_is_not_taken_for_a_prompt(run, write):
    entry = {**OPENAI, "url": "/v1/images/generations", "body": {"model": "gpt-4o", "input": "a"}}
    status, _, err = run("check", write("a.jsonl", entry))
    assert status == 2
    assert "a.jsonl:1 (job-1): url: " in err


def test_a_bare_list_of_messages_is_one_request(run, write):
    result = run("check", write("a.json", SMALL["messages"]), "--json", "-m", "gpt-4o")
    assert result.objects == [as_json(tokguard.check(SMALL))]


def test_several_files_and_several_indented_requests(run, write):
    indented = json.dumps(SMALL, indent=2).encode() + b"\n"
    rows = run("check", write("a", indented, indented), write("b", SMALL), "--json").objects[:-1]
    assert [(row["file"], row["line"]) for row in rows] == [("a", 1), ("a", 10), ("b", 1)]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize(
    "save",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\n \n" + data.replace(b"\n", b"\n\n\t\n"),
        lambda data: data.rstrip(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(run, write, save, copies, indent):
    clean = (json.dumps(SMALL, indent=indent, ensure_ascii=False) + "\n").encode() * copies
    rows = run("check", write("a.json", save(clean)), "--json").objects
    expected = as_json(tokguard.check(SMALL))["estimate"]
    assert [row["estimate"] for row in rows if "total" not in row] == [expected] * copies


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "a.json: empty"),
        (b'{\n"model": "gpt-4o",\n"messages": [,]\n}', "a.json:3: not valid JSON at column 14"),
        (b'{\n"model": "gpt-4o"', "a.json:2: not valid JSON at column 18: it ends too soon"),
        (b'{"messages": [1,]}', "trailing comma"),
        (b"// a request\n{}", "a.json:1: not valid JSON at column 1: JSON has no comments"),
        (b"```json\n{}\n```", "a.json:1: not valid JSON at column 1: remove the Markdown fence"),
        (b'{\n"a": "Gr\xfc\xdf"}', "a.json:2: not UTF-8"),
        (json.dumps(SMALL).encode("utf-16"), "a.json:1: not UTF-8"),
        (b"[" * 100_000, "a.json:1: nested more than 200"),
        (b'"hello"', "a.json:1: a request must be"),
        (b"null", "a.json:1: a request must be"),
        (b"{}", "a.json: "),
        (b'{"log": {"entries": []}}', "a HAR file; read it with `tokguard audit`"),
        (b'{"model": "gpt-4o", "messages": [{"role": "user"}]}', "a.json: messages[0].content"),
        (json.dumps({**SMALL, "model": "gpt4o"}).encode(), "pass --model or --window"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(run, write, content, message):
    status, out, err = run("check", write("a.json", content))
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


@pytest.mark.parametrize("name", ["missing.json", "."])
def test_a_file_that_cannot_be_read(run, name):
    status, _, err = run("check", name)
    assert status == 2
    assert err.startswith(f"tokguard: {name}: cannot read it")


def test_a_file_over_the_limit(run, tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate((256 << 20) + 1)
    assert run("check", "huge.json") == (2, "", "tokguard: huge.json: over the limit of 256 MiB\n")


def test_text_from_a_file_cannot_steer_the_terminal(run, write):
    entry = {**OPENAI, "custom_id": "a\x1b[2J\nb\ud83d", "body": {**SMALL, "model": "m\x1b[2J"}}
    name = write("a.jsonl", entry)
    for result in (run("check", name), run("check", name, "--window=1k")):
        assert "\x1b" not in result.out + result.err
        assert r"a\x1b[2J\nb\ud83d" in result.out + result.err
