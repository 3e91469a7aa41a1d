"""`tokguard audit`, on the files that other tools write."""

import base64
import gzip
import json
import sys
import zlib
from types import SimpleNamespace

import brotli
import pytest
import tokguard
from provider_replies import CHAT, MESSAGES, PATHS, Answer, request

OPENAI = f"https://api.openai.com{PATHS[CHAT]}"
ANTHROPIC = f"https://api.anthropic.com{PATHS[MESSAGES]}?beta=true"


@pytest.fixture
def audit(run):
    def audit(*names):
        result = run("audit", *names, "--json")
        assert (result.status, result.err) == (0, "")
        return result.objects[0]

    return audit


def test_claude_traces_log(audit, write):
    sent = {"timestamp": 1.79e9, "method": "POST", "url": ANTHROPIC, "body": request(MESSAGES)}
    answer = Answer(MESSAGES)
    received = {"status_code": 200, "headers": {"content-encoding": "gzip"}}
    lines = [
        {"request": sent, "response": received | {"body": answer.body()}},
        {"request": sent, "response": received | {"body_raw": b"".join(answer.chunks()).decode()}},
        {"request": sent, "response": {"status_code": 529, "body_raw": "Overloaded"}},
        {"request": sent, "response": None, "note": "ORPHANED_REQUEST"},
    ]
    figures = audit(write("log.jsonl", *lines))
    assert figures["total"]["input_tokens"] == 2 * answer.input
    assert figures["skipped"] == {"failed": 1, "no usage in the response": 1}


def polly(content, coding):
    sent = {"method": "POST", "url": OPENAI, "postData": {"text": json.dumps(request())}}
    headers = [{"name": "Content-Encoding", "value": coding}]
    entry = {"request": sent, "response": {"status": 200, "headers": headers, "content": content}}
    return {"log": {"_recordingName": "chat", "entries": [entry]}}


def in_chunks(data, encode=lambda chunk: base64.b64encode(chunk).decode()):
    return json.dumps([encode(data[start : start + 50]) for start in range(0, len(data), 50)])


@pytest.mark.parametrize(
    ("coding", "compress"),
    [("gzip", gzip.compress), ("deflate", zlib.compress), ("br", brotli.compress), ("", bytes)],
)
@pytest.mark.parametrize("streams", [False, True])
def test_a_reply_that_was_stored_compressed(audit, write, coding, compress, streams):
    plain = b"".join(Answer().chunks()) if streams else json.dumps(Answer().body()).encode()
    contents = [
        {"encoding": "base64", "text": in_chunks(compress(plain))},
        {"_isBinary": True, "text": in_chunks(compress(plain), bytes.hex)},
        {"encoding": "base64", "text": base64.b64encode(compress(plain)).decode()},
        {"encoding": "base64", "text": base64.b64encode(plain).decode()},  # as browsers store it
    ]
    for content in contents:
        figures = audit(write("recording.har", polly(content, coding)))
        assert figures["total"]["input_tokens"] == Answer().input


BROTLI_1_1 = SimpleNamespace(Decompressor=lambda: SimpleNamespace(process=lambda data: data))


@pytest.mark.parametrize("module", [None, BROTLI_1_1], ids=["missing", "old"])
def test_without_a_usable_brotli_the_message_names_it(run, write, monkeypatch, module):
    content = {"encoding": "base64", "text": in_chunks(brotli.compress(b"{}" * 99))}
    monkeypatch.setitem(sys.modules, "brotli", module)
    result = run("audit", write("recording.har", polly(content, "br")))
    assert result.status == 2
    assert "pip install -U brotli" in result.err


def test_a_billed_call_with_a_malformed_request_is_still_a_call(audit, write):
    calls = ({"request": body, "response": bill(9)} for body in (request(CHAT), {"messages": 1}))
    assert audit(write("log.jsonl", *calls))["skipped"] == {"request missing or malformed": 1}


def bill(tokens):
    return {"service_tier": "default", "usage": {"prompt_tokens": tokens, "completion_tokens": 0}}


def test_the_two_files_of_a_batch_are_joined_in_either_order(audit, write):
    bodies = {f"job-{words}": request(CHAT, " word" * words) for words in (1000, 3000, 9000)}
    sizes = {name: tokguard.estimate(body).tokens for name, body in bodies.items()}
    sent = [{"custom_id": name, "url": PATHS[CHAT], "body": body} for name, body in bodies.items()]
    results = [
        {"custom_id": name, "response": {"status_code": 200, "body": bill(size)}, "error": None}
        for name, size in reversed(sizes.items())
    ]
    sent += [{"custom_id": name, "body": request()} for name in ("expired", "lost")]
    results.append({"custom_id": "expired", "response": None, "error": {"code": "batch_expired"}})
    files = write("in.jsonl", *sent), write("out.jsonl", *results)
    figures = audit(*files)
    assert figures == audit(*reversed(files))
    assert (figures["total"]["calls"], figures["total"]["p95_error"]) == (3, 0)
    assert figures["skipped"] == {"failed": 1, "in a batch whose output file was not given": 1}


def test_a_batch_is_billed_at_its_own_price(audit, write):
    sent = {"custom_id": "a", "url": PATHS[CHAT], "body": request()}
    result = {"custom_id": "a", "response": {"status_code": 200, "body": bill(100_000)}}
    figures = audit(write("in.jsonl", sent), write("out.jsonl", result))
    assert figures["total"]["dollars"] == float(tokguard.cost(bill(100_000), "gpt-4o") / 2)


def test_the_batches_of_anthropic_and_bedrock(audit, write):
    body, reply = request(MESSAGES), Answer(MESSAGES).body()
    sent = write("in.json", {"requests": [{"custom_id": "a", "params": body}]})
    result = {"custom_id": "a", "result": {"type": "succeeded", "message": reply}}
    both = write("in.jsonl.out", {"recordId": "a", "modelInput": body, "modelOutput": reply})
    assert audit(sent, write("out.jsonl", result), both)["total"]["calls"] == 2


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ({"custom_id": "a", "body": request()}, "output file was not given"),
        ({"custom_id": "a", "response": {"body": bill(9)}}, "input file was not given"),
        ({"request": request(), "response": {}}, "no usage in the response"),
        ({"request": request(), "response": {"usage": {"completion_tokens": 4}}}, "no usage"),
        ({"log": {"entries": []}}, "0 calls audited"),
    ],
)
def test_nothing_audited_is_no_success(run, write, entry, reason):
    result = run("audit", write("a.jsonl", entry))
    assert (result.status, result.out) == (2, "")
    assert reason in result.err


@pytest.mark.parametrize("bad_line", [0, 1])
def test_json_lines_go_on_past_a_line_that_is_not_utf8(run, write, bad_line):
    lines = [{"request": request(), "response": bill(9)}] * 2
    lines.insert(bad_line, b'{"request": "caf\xe9"}\n')
    name = write("a.jsonl", *lines)
    audited, checked = run("audit", name, "--json"), run("check", name, "--json")
    assert audited.objects[0]["total"]["calls"] == checked.objects[-1]["total"]["fit"] == 2
    for result in (audited, checked):
        assert result.status == 2
        assert result.err == (
            f"tokguard: a.jsonl:{bad_line + 1}: not UTF-8 text; save the file as UTF-8\n"
        )


def test_json_output_is_valid_and_cannot_steer_a_terminal(run, write):
    name = "café\x9b2J\x7f\u202e"
    body = json.dumps(request(CHAT, 'Say "Infinity"') | {"model": name, "seed": "SEED"})
    saved = write("a.json", body.replace('"SEED"', "[1e999, -1e999]").encode())
    for argv in (["check", "--json"], ["trim"]):
        out = run(*argv, saved, "--window", "9k").out
        assert out.rstrip("\n").isprintable()
        assert "café" in out
        json.loads(out, parse_constant=pytest.fail)
    assert json.loads(out) == json.loads(body) | {"seed": [float("inf"), float("-inf")]}
