"""Leaks, threads, forks, and requests that change while they are read."""

import gc
import itertools
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import tokguard
from core_shapes import agent_request, chat


@contextmanager
def meanwhile(action):
    """Repeats `action` in another thread, which takes every chance to run."""
    stop, interval = threading.Event(), sys.getswitchinterval()

    def repeat():
        while not stop.is_set():
            action()

    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(repeat)
        try:
            yield
        finally:
            stop.set()
            sys.setswitchinterval(interval)
        running.result()


def resident():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def test_a_million_calls_leak_nothing():
    text, stranger = "".join(["é"] * 40), object()
    good, image = chat(text), [{"type": "image_url", "image_url": text}]
    guard = tokguard.Guard()
    calls = [
        lambda: tokguard.check(good).to_dict(),
        lambda: tokguard.check(chat(text + text), method="exact"),
        lambda: tokguard.estimate(chat(image)).unknown,
        lambda: guard.estimate(good),
        lambda: tokguard.wire.compact_json(good),
        lambda: tokguard.check(b'{"messages": [{"role": "user"'),
        lambda: tokguard.check({text: [text, b"x", 1.5, stranger]}),
        lambda: tokguard.check({"messages": [text]}),
        lambda: tokguard.check(good["messages"]),
        lambda: tokguard.check(good, method=text),
    ]

    def run(rounds):
        for call in itertools.islice(itertools.cycle(calls), len(calls) * rounds):
            with suppress(tokguard.TokguardError, ValueError):
                call()
        return resident(), [sys.getrefcount(each) for each in (text, good, stranger)]

    memory, references = run(2000)
    memory_after, references_after = run(100_000)
    assert references_after == references
    assert memory_after - memory < 1_000_000  # 16 bytes lost in any one of the calls is more


def test_threads_get_the_answers_that_one_thread_gets():
    requests = [
        agent_request("openai-chat", result=f"{n} row é\n" * (n * n * 40)) for n in range(32)
    ]
    jobs = [
        (form, method)
        for each in requests
        for form in (each, json.dumps(each))
        for method in ("fast", "exact")
    ]

    def answer(job):
        return tokguard.check(job[0], method=job[1])

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(answer, jobs * 2)) == list(map(answer, jobs)) * 2


@pytest.mark.parametrize("form", [lambda request: request, json.dumps])
def test_other_threads_run_during_long_work(form):
    request, ticks = form(chat(os.urandom(3_000_000).hex())), []
    go = threading.Event()
    thread = threading.Thread(target=lambda: go.wait() and ticks.append(1))
    thread.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # only a release lets the other thread in
    try:
        go.set()
        for _ in range(1000):  # a busy machine may be slow to wake the thread
            if not ticks:
                tokguard.estimate(request, method="exact")
        assert ticks == [1]
    finally:
        sys.setswitchinterval(interval)
        thread.join()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_amid_other_threads_calls_works():
    request = chat("night train " * 40_000)
    expected = tokguard.check(request, method="exact")
    with meanwhile(lambda: tokguard.check(chat(os.urandom(200_000).hex()), method="exact")):
        for _ in range(10):
            if (child := os.fork()) == 0:
                os._exit(tokguard.check(request, method="exact") != expected)
            assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    "meddle",
    [
        dict.clear,
        lambda d: d["messages"].clear(),
        lambda d: d.update(dict.fromkeys(map(str, range(999)))),
    ],
)
def test_a_model_dump_may_change_the_request(meddle):
    class Meddler:
        def model_dump(self):
            meddle(request)
            gc.collect()
            return {"role": "user", "content": "hi"}

    first = {"role": "user", "content": "".join(["word "] * 1000)}
    request = {"messages": [first, Meddler(), dict(first)], "temperature": 1}
    least = tokguard.estimate([first]).tokens
    del first
    assert tokguard.estimate(request).tokens > least


def test_a_model_dump_that_grows_the_request_ends():
    class Breeder:
        def model_dump(self):
            messages.append(Breeder())
            return {"role": "user", "content": "hi"}

    messages = [Breeder()]
    assert tokguard.estimate(messages) == tokguard.estimate(chat("hi")["messages"])


def test_another_thread_may_change_the_request():
    request = chat("")
    sizes = (60_000, 120_000)
    answers = {tokguard.estimate(chat("word " * size)) for size in sizes}

    def swap():
        for size in sizes:
            request["messages"] = [{"role": "user", "content": "word " * size}]

    swap()
    with meanwhile(swap):
        assert {tokguard.estimate(request) for _ in range(300)} <= answers


def test_a_buffer_that_another_thread_writes_is_read_at_one_moment():
    body = bytearray(json.dumps(chat("word " * 100_000)).encode())
    middle = body.index(b"word", len(body) // 2)
    answers = set()
    for byte in b"w#":
        body[middle] = byte
        answers.add(tokguard.estimate(bytes(body), method="exact"))

    def flip():
        body[middle] ^= ord("w") ^ ord("#")
        body.append(ord(" "))  # raises if the call still holds the buffer while other threads run
        body.pop()

    with meanwhile(flip):
        assert {tokguard.estimate(body, method="exact") for _ in range(30)} <= answers


def test_a_view_of_part_of_some_bytes_is_that_part():
    body = json.dumps(chat("hi")).encode()
    assert tokguard.estimate(memoryview(b"junk" + body + b"junk")[4:-4]) == tokguard.estimate(body)


def test_the_import_loads_little():
    code = (
        "import sys; before = set(sys.modules); import tokguard; print(*set(sys.modules) - before)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert set(loaded.split()) - {"__future__"} == {
        "tokguard",
        "tokguard._core",
        "tokguard._errors",
    }
