"""Counting with a chat template. tests/llama_cpp holds the counts equal to a real server's."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import media_files
import pytest
import tokenizers
import tokguard
from chat_cases import ASK, CASES, ROWS, SYSTEM, TOOLS, assistant, step, user
from media_requests import encoded
from tokguard import InvalidRequestError, models
from tokguard._models import prompt, renderer, template

TEMPLATE = """{{ bos_token }}
{%- if tools %}<turn>tools {{ tools | tojson(indent=4) }}{{ eos_token }}{% endif %}
{%- for message in messages %}
    {%- if loop.previtem and loop.previtem.role == message.role == "user" %}
        {{- raise_exception("Roles must alternate") }}
    {%- endif %}
<turn>{{ message.role }} {{ message.content | tojson
    if message.role == "tool" else message.content }}
    {%- for call in message.tool_calls %}{{ call.function | tojson }}{% endfor %}{{ eos_token }}
{%- endfor %}
{%- if add_generation_prompt %}<turn>assistant {% endif %}"""
SECRET = "my password is swordfish"


def byte_tokenizer():
    """A token for each byte, and three special tokens."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    built = tokenizers.Tokenizer(
        tokenizers.models.BPE({c: id for id, c in enumerate(alphabet)}, [])
    )
    built.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    built.add_special_tokens(["<s>", "</s>", "<turn>"])
    return built


@pytest.fixture
def folder(tmp_path):
    byte_tokenizer().save(str(tmp_path / "tokenizer.json"))
    config = {"bos_token": "<s>", "eos_token": {"content": "</s>"}, "chat_template": TEMPLATE}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    return tmp_path


@pytest.fixture
def model(folder):
    models.register("test-rendered", context_window=8000, tokenizer=folder)
    return "test-rendered"


def tokens(request, model):
    return tokguard.estimate(request, model=model).tokens


def long_run(steps):
    rounds = (message for number in range(steps) for message in step(number, f"{number} {ROWS}"))
    return {"messages": [SYSTEM, ASK, *rounds], "tools": TOOLS, "max_tokens": 100}


def test_the_count_is_that_of_the_rendered_prompt_with_no_margin(model):
    found = tokguard.estimate([user("Hé")], model=model)
    expected = len("".join(["s", "t", "user Hé", "e", "t", "assistant "]).encode())
    assert (found.tokens, found.upper, found.method) == (expected, expected, "exact")


def test_each_place_that_hugging_face_saves_a_template(folder):
    def count():
        models.register("test-saved", tokenizer=folder)
        return tokens([ASK], "test-saved"), tokens(
            {"messages": [ASK], "tools": TOOLS}, "test-saved"
        )

    named = [
        {"name": "default", "template": "{{ 1 }}"},
        {"name": "tool_use", "template": "{{ 22 }}"},
    ]
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": named}))
    assert count() == (1, 2)
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": "{{ 333 }}"}))
    assert count() == (3, 3)
    (folder / "chat_template.jinja").write_text("{{ 4444 }}")
    assert count() == (4, 4)


def test_a_given_template_wins_over_a_servers_and_that_over_the_folders(folder):
    props = {"default_generation_settings": {"n_ctx": 99}, "chat_template": "{{ 22 }}"}
    models.register("test-whose", tokenizer=folder)
    models.load(props, name="test-whose")
    assert tokens([ASK], "test-whose") == 2
    models.register("test-whose", tokenizer=folder, chat_template="{{ eos_token }}")
    assert tokens([ASK], "test-whose") == 1


@pytest.mark.parametrize("name", CASES)
def test_every_interface_agrees(model, name):
    request = {**CASES[name], "model": model}
    expected = tokguard.estimate(request).tokens
    explained = tokguard.explain(request)
    assert sum(part.tokens for part in explained.parts) == explained.estimate.tokens == expected
    assert sum(explained.estimate.breakdown.values()) == expected
    for form in (request, json.dumps(request).encode()) * 3:
        assert tokguard.check(form).projected == expected
    guard = tokguard.Guard()
    guard.record(request, tokguard.Usage(input_tokens=expected, output_tokens=1))
    later = {**request, "messages": [*request["messages"], *step(9, "Done.")]}
    assert (
        guard.estimate(later).tokens
        == guard.estimate(later).upper
        == tokguard.estimate(later).tokens
    )


def test_a_conversations_meter_agrees(model):
    chat = tokguard.Conversation(model, system=SYSTEM["content"], tools=TOOLS)
    history = [ASK, *step(1, ROWS), assistant("On the wall.")]
    for message in history:
        chat.add(message)
    request = {"messages": [SYSTEM, *history, user("Which wall?")], "tools": TOOLS}
    meter, verdict = chat.estimate("Which wall?"), tokguard.check(request, model=model)
    assert (meter.prompt_tokens, meter.headroom) == (verdict.projected, verdict.headroom)
    assert chat.estimate().prompt_tokens == tokens(
        {**request, "messages": [SYSTEM, *history]}, model
    )


@pytest.mark.parametrize("window", [3000, 5000, 8000])
def test_trim_fits_the_rendered_count(model, window):
    trimmed = tokguard.trim(long_run(20), model=model, window=window)
    assert trimmed.edits
    assert window / 3 < tokens(trimmed.request, model) == trimmed.verdict.projected <= window - 100


@pytest.mark.parametrize("marker", ["<turn>", "<|plain_text|>"])
def test_a_history_that_is_sent_again_is_not_encoded_again(marker):
    texts, tokenizer = [], byte_tokenizer()

    def count(text):
        texts.append(text)
        return len(tokenizer.encode(text))

    models.register(
        "test-watched", tokenizer=count, chat_template=TEMPLATE.replace("<turn>", marker)
    )
    tokens(long_run(30), "test-watched")
    texts.clear()
    tokens(long_run(30), "test-watched")
    assert texts == []
    tokens(long_run(31), "test-watched")
    assert 0 < sum(map(len, texts)) < 4 * len(ROWS)


@pytest.mark.parametrize("count", [lambda text: len(text.split()), lambda text: len(text) // 4])
def test_a_prompt_is_not_cut_where_the_pieces_would_not_add_up(count):
    template = "{% for message in messages %}<|turn|>{{ message.content }}{% endfor %}"
    models.register("test-uncut", tokenizer=count, chat_template=template)
    texts = [f"{'word ' * length}end" for length in range(20)]
    assert tokens(list(map(user, texts)), "test-uncut") == count("<|turn|>".join(["", *texts]))


def test_a_picture_is_added_to_the_rendered_text(model):
    url = f"data:image/png;base64,{encoded(media_files.image(280, 280))}"
    content = [{"type": "text", "text": "Hi"}, {"type": "image_url", "image_url": {"url": url}}]
    found = tokguard.estimate([user(content)], model=model)
    assert found.tokens - found.breakdown["media"] == tokens([user("Hi")], model)
    assert found.upper > found.tokens > 100


def test_a_model_on_vllm_gets_none_of_llama_cpps_additions(folder):
    template = "{{ 'on' if enable_thinking }}{{ messages | length }}"
    for name, expected in (("test-plain", 3), ("hosted_vllm/test-vllm", 1)):
        models.register(name, tokenizer=folder, chat_template=template)
        assert tokens([ASK], name) == expected


def test_vllm_takes_reasoning_under_either_name(folder):
    template = "{{ messages[1].reasoning }}{{ messages[1].reasoning_content }}"
    models.register("hosted_vllm/test-thinker", tokenizer=folder, chat_template=template)
    for key in ("reasoning", "reasoning_content"):
        assert (
            tokens([ASK, assistant("Here.", **{key: "abc"}), ASK], "hosted_vllm/test-thinker") == 6
        )


@pytest.mark.parametrize(
    ("caps", "expected"),
    [
        ({"supports_tools": True}, "0.123457"),
        ({"supports_reasoning_effort": True}, "high0.123456789"),
    ],
)
def test_a_request_is_prepared_as_the_loaded_build_of_llama_cpp_does(folder, caps, expected):
    props = {
        "default_generation_settings": {"n_ctx": 99},
        "chat_template": "{{ reasoning_effort }}{{ 0.123456789 | tojson }}",
        "chat_template_caps": caps,
    }
    models.load(props, name="test-build")
    models.register("test-build", tokenizer=folder)
    assert tokens({"messages": [ASK], "reasoning_effort": "high"}, "test-build") == len(expected)


@pytest.mark.parametrize(
    "template",
    [
        "{{ 'ok' + functions }}",
        "{{ messages[0].name | string }}ok",
        "{% for key, value in tools[0].properties.items() %}{{ key }}{% endfor %}ok",
        "{% set value = none %}{{ 'list' if value is iterable else 'ok' }}",
    ],
)
def test_what_llama_cpp_lets_pass_is_rendered(folder, template):
    models.register("test-lenient", tokenizer=folder, chat_template=template)
    assert tokens([ASK], "test-lenient") == 2


def test_a_template_that_changes_a_message_does_not_change_the_next_count(folder):
    template = "{{ messages[0].pop('content', '') }}"
    models.register("test-changer", tokenizer=folder, chat_template=template)
    assert [tokens([user("abc"), user(last)], "test-changer") for last in "12"] == [3, 3]


def test_settings_in_extra_body_reach_the_template(folder):
    models.register("test-extra", tokenizer=folder, chat_template="{{ greeting }}!")
    settings = {"chat_template_kwargs": {"greeting": "Hello"}}
    assert tokens({"messages": [ASK], "extra_body": settings}, "test-extra") == len("Hello!")


def test_vllm_gives_a_template_tools_and_documents_even_if_they_are_null(folder):
    template = "{{ 'no tools' if tools is none else 'tools' }}{{ (documents or []) | length }}"
    models.register("hosted_vllm/test-nulls", tokenizer=folder, chat_template=template)
    assert tokens([ASK], "hosted_vllm/test-nulls") == len("no tools0")
    request = {"messages": [ASK], "documents": [{"text": "a"}] * 10}
    assert tokens(request, "hosted_vllm/test-nulls") == len("no tools10")


def test_a_request_with_its_own_template_is_estimated(folder):
    models.register("hosted_vllm/test-own", tokenizer=folder)
    request = {"messages": [ASK], "chat_template": "{{ messages }}" + "x" * 900}
    found = tokguard.estimate(request, model="hosted_vllm/test-own")
    assert found.upper > found.tokens > 900


def test_ollama_is_not_taken_to_use_the_saved_template(folder):
    models.register("ollama/test-saved", tokenizer=folder)
    found = tokguard.estimate([ASK], model="ollama/test-saved")
    assert found.upper > found.tokens


def test_a_refusal_is_an_invalid_request(model):
    with pytest.raises(InvalidRequestError, match="refuses this history: Roles must alternate"):
        tokens([ASK, ASK], model)


@pytest.mark.parametrize(
    "template",
    [
        "{{ raise_exception('Bad: ' ~ messages[0].content) }}",
        "{{ messages[0].content | int }}{{ messages[0].content + 1 }}",
        "{% include messages[0].content %}",
    ],
)
def test_no_error_holds_prompt_text(folder, template):
    models.register("test-leaky", tokenizer=folder, chat_template=template)
    with pytest.raises(InvalidRequestError) as raised:
        tokens([user(SECRET)], "test-leaky")
    assert "swordfish" not in repr(raised.value)
    assert raised.value.__context__ is None


@pytest.mark.parametrize(
    "template",
    [
        "{% include PATH %}",
        "{% import PATH as found %}",
        "{% extends PATH %}",
        "{{ raise_exception.__globals__.sys.modules.io.open(PATH).read() }}",
        "{{ messages.__class__.__base__.__subclasses__() }}",
    ],
)
def test_a_template_reaches_no_file(folder, template):
    source = template.replace("PATH", json.dumps(str(folder / "tokenizer_config.json")))
    models.register("test-curious", tokenizer=folder, chat_template=source)
    with pytest.raises(InvalidRequestError, match="fails on this history"):
        tokens([ASK], "test-curious")


@pytest.mark.parametrize(
    "work",
    [
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{% set n = namespace(s='ab') %}"
        "{% for a in range(60) %}{% set n.s = n.s ~ n.s %}{% endfor %}",
        "{{ 'x' * 50000000 }}",
    ],
)
def test_a_templates_work_is_bounded(folder, work):
    template = f"{{% if messages | length == 7 %}}{work}{{% endif %}}ok"
    models.register("test-greedy", tokenizer=folder, chat_template=template)
    with pytest.raises(InvalidRequestError, match="too much time or memory"):
        tokens([ASK] * 7, "test-greedy")
    assert tokens([ASK], "test-greedy") == 2


def test_threads_and_forked_children_get_their_own_answers(model):
    base = tokens([user("a")], model) - 1

    def is_right(length):
        return tokens([user("b" * length)], model) == base + length

    if (child := os.fork()) == 0:
        os._exit(not all(map(is_right, range(100, 140))))
    with ThreadPoolExecutor(12) as pool:
        assert all(pool.map(is_right, range(1, 90)))
    assert os.waitpid(child, 0)[1] == 0


SERVICE = """
import signal, sys, tokguard
signal.signal(signal.SIGPROF, signal.SIG_IGN)
tokguard.models.register("m", tokenizer=len, chat_template=sys.argv[1])
for line in sys.stdin:
    try:
        print(tokguard.estimate([{"role": "user", "content": line.strip()}], model="m").tokens)
    except tokguard.InvalidRequestError as error:
        print(error)
"""
# Few steps, each of them slow.
SLOW = (
    "{% if messages[0].content == 'slow' %}{% set text = 'ab' * 5000000 %}"
    "{% for a in range(99999) %}{{ text | replace('a', 'c') | length }}{% endfor %}"
    "{% endif %}{{ messages[0].content }}"
)


@pytest.mark.skipif(sys.platform != "linux", reason="it finds processes in /proc")
def test_a_renderer_is_replaced_when_it_dies_and_ends_with_its_program():
    command = [sys.executable, "-u", "-W", "error", "-c", SERVICE, SLOW]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as service:

        def ask(text):
            print(text, file=service.stdin, flush=True)
            return service.stdout.readline().strip()

        def renderer():
            return int(Path(f"/proc/{service.pid}/task/{service.pid}/children").read_text())

        assert ask("a") == "1"
        os.kill(renderer(), signal.SIGKILL)
        assert ask("ab") == "2"
        assert "too much time" in ask("slow")
        assert ask("abc") == "3"
        last = renderer()
        assert service.communicate() == ("", "")
    assert not Path(f"/proc/{last}").exists()


@pytest.mark.parametrize(
    ("template", "error", "cause"),
    [
        ("{% for %}", ValueError, "not valid Jinja"),
        ("templates/chat.jinja", ValueError, "read the file"),
        (b"{{ 1 }}", TypeError, "in a str"),
    ],
)
def test_a_bad_template_fails_at_once(folder, template, error, cause):
    with pytest.raises(error, match=cause):
        models.register("test-bad-template", tokenizer=folder, chat_template=template)
    with pytest.raises(tokguard.UnknownModelError):
        models.get("test-bad-template")


def test_a_missing_tokenizer_or_package_is_named(folder, monkeypatch):
    with pytest.raises(ValueError, match="needs a tokenizer"):
        models.register("test-half", chat_template=TEMPLATE)
    monkeypatch.setitem(sys.modules, "minijinja", None)
    with pytest.raises(ImportError, match=r"\.\[templates\]"):
        models.register("test-half", tokenizer=folder)


def test_a_renderer_parses_a_message_once_for_each_holder(folder, monkeypatch):
    """Otherwise the time of a call would show that another holder has sent the same message."""
    parsed, parse = [], prompt.Prompter._message

    def in_this_process(source, request):
        outcome, text = renderer._answer(source.encode(), request)
        return outcome, text.encode()

    def noting(self, line):
        parsed.append(line)
        return parse(self, line)

    monkeypatch.setattr(template, "_exchange", in_this_process)
    monkeypatch.setattr(prompt.Prompter, "_message", noting)
    models.register("shared", context_window=9999, tokenizer=folder)
    guard, times_parsed = tokguard.Guard(), []
    for turn, holder in enumerate(["ada", "ada", "bob"]):
        messages = [user(SECRET), assistant("Noted."), user(f"Turn {turn}")]
        guard.check({"model": "shared", "messages": messages}, holder=holder)
        times_parsed.append(sum(SECRET.encode() in line for line in parsed))
    assert times_parsed == [1, 1, 2]
