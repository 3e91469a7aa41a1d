import copy
import pickle
import uuid
from pathlib import Path

import pytest
import tokguard
from chat_shapes import CHAT, QUESTION
from tokguard import Conversation, InvalidRequestError, Usage

USER, ANSWER = CHAT.user(QUESTION), CHAT.answer
CYCLE = {"role": "user", "content": []}
CYCLE["content"].append(CYCLE)


@pytest.fixture
def chat():
    """One question with two replies. The second is active."""
    chat = Conversation("gpt-4o")
    chat.add(USER, id="question")
    chat.add(ANSWER, id="first", usage=Usage(100, 11))
    chat.add(ANSWER, id="second", parent="question", usage=Usage(100, 22))
    return chat


@pytest.fixture(scope="module")
def long_chat():
    chat = Conversation("gpt-4o")
    for turn in range(5000):
        chat.add(USER, id=turn)
        chat.add(ANSWER)
    return chat


def test_switching_branch_changes_the_figure(chat):
    assert (chat.active, chat.estimate().prompt_tokens) == ("second", 122)
    chat.active = "first"
    assert chat.estimate().prompt_tokens == 111
    chat.add(USER)
    assert chat.estimate().prompt_tokens == chat.estimate(QUESTION, anchor="first").prompt_tokens


def test_an_anchor_sees_no_later_bill_and_leaves_the_active_node(chat):
    assert chat.estimate(anchor="first").prompt_tokens == 111
    meter = chat.estimate(anchor="question")
    assert meter.prompt_tokens == tokguard.estimate([USER], model="gpt-4o").tokens
    assert not meter.history_exact
    assert chat.active == "second"


def test_none_is_the_start_of_the_conversation(chat):
    chat.add(USER, parent=None)
    assert chat.estimate() == chat.estimate(anchor="question")
    chat.active = None
    assert chat.estimate("Hi") == Conversation("gpt-4o").estimate("Hi")


@pytest.mark.parametrize("id", [0, "", uuid.UUID(int=7), ("topic", 3)])
def test_any_hashable_is_an_id(chat, id):
    assert chat.add(ANSWER, id=id, usage=Usage(300, 3)) == id
    chat.add(USER)
    assert chat.estimate(anchor=id).prompt_tokens == 303


def test_a_made_up_id_is_never_one_in_use():
    made_up = Conversation("gpt-4o")
    taken = [made_up.add(USER) for _ in range(9)][3:6]
    chat = Conversation("gpt-4o")
    ids = [chat.add(USER, id=id) for id in [*taken, None, None, None, 4, 5, 6]]
    assert len(set(ids)) == 9


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (
            lambda chat: chat.add(USER, id="first"),
            InvalidRequestError,
            "already has the id 'first'",
        ),
        (lambda chat: chat.add(USER, id="new", parent=7), InvalidRequestError, "parent: no .* 7"),
        (lambda chat: chat.add(USER, id="new", parent="new"), InvalidRequestError, "parent: no"),
        (lambda chat: chat.estimate(anchor="lost"), InvalidRequestError, "anchor: no .* 'lost'"),
        (lambda chat: setattr(chat, "active", "lost"), InvalidRequestError, "active: no"),
        (lambda chat: chat.estimate(models=["lost"]), tokguard.UnknownModelError, "lost"),
        (lambda chat: chat.add({"role": "user"}, id="new"), InvalidRequestError, "content"),
        (lambda chat: chat.add({"content": "Hi"}, id="new"), InvalidRequestError, "role"),
        (lambda chat: chat.add(CHAT.user(5), id="new"), InvalidRequestError, r"\[0\].content"),
        (lambda chat: chat.add([], id="new"), InvalidRequestError, "empty"),
        (lambda chat: chat.add(CYCLE, id="new"), tokguard.RequestTooLargeError, "cycle"),
        (lambda chat: chat.add("Hi", id="new"), TypeError, "must be a dict"),
        (lambda chat: chat.add(ANSWER, id="new", usage=120), TypeError, "not int"),
        (lambda chat: chat.add(USER, id=[]), TypeError, "unhashable"),
        (lambda chat: chat.estimate(None), TypeError, "text must be a str"),
    ],
)
def test_an_error_leaves_the_conversation_as_it_was(chat, call, error, words):
    before = chat.estimate("Hi")
    with pytest.raises(error, match=words):
        call(chat)
    assert (chat.active, chat.estimate("Hi")) == ("second", before)
    assert chat.estimate(anchor="first").prompt_tokens == 111
    assert chat.add(USER, id="new") == "new"


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"api": "openai"}, ValueError),
        ({"tools": "timetable"}, TypeError),
        ({"tools": [5]}, TypeError),
        ({"tools": [print]}, InvalidRequestError),  # a function may be a tool, if it has a schema
        ({"system": 5}, InvalidRequestError),
    ],
)
def test_a_bad_setup_is_refused_at_once(options, error):
    with pytest.raises(error):
        Conversation("gpt-4o", **options)


def test_messages_are_copied_and_never_changed():
    message, tools = copy.deepcopy((CHAT.call[0], CHAT.tools))
    chat, twin = Conversation("gpt-4o", tools=tools), Conversation("gpt-4o", tools=CHAT.tools)
    chat.add(message)
    twin.add(CHAT.call[0])
    assert (message, tools) == (CHAT.call[0], CHAT.tools)
    message["tool_calls"][0]["function"]["arguments"] *= 100
    tools[0]["function"]["description"] *= 100
    assert chat.estimate(models=["gpt-4"]) == twin.estimate(models=["gpt-4"])


@pytest.mark.parametrize("model", ["gpt-4o", "claude-haiku-4-5"])
def test_a_long_history_adds_up_without_drift_or_recursion(long_chat, model):
    expected = tokguard.estimate([USER, ANSWER] * 5000 + [USER], model=model).tokens
    assert long_chat.estimate(QUESTION, models=[model]).prompt_tokens == expected


def test_a_long_history_pickles(long_chat):
    assert pickle.loads(pickle.dumps(long_chat)).estimate("Hi") == long_chat.estimate("Hi")


def test_a_keystroke_counts_the_draft_alone():
    counted = []
    tokguard.models.register("meter-watched", tokenizer=lambda text: counted.append(text) or 1)
    chat = Conversation("meter-watched")
    for turn in range(50):
        chat.add(CHAT.user(str(turn)))
    counted.clear()
    chat.estimate("Hi")
    assert counted == ["Hi"]


def test_an_edit_takes_the_place_of_a_message_and_of_all_after_it(chat):
    chat.add(USER, id="follow-up")
    chat.add(ANSWER, usage=Usage(9000, 10))
    assert chat.estimate("Hi", replacing="follow-up") == chat.estimate("Hi", anchor="second")
    assert chat.estimate("Hi", replacing="question") == Conversation("gpt-4o").estimate("Hi")
    with pytest.raises(ValueError, match="not both"):
        chat.estimate("Hi", replacing="question", anchor="first")
    with pytest.raises(InvalidRequestError, match="replacing: no"):
        chat.estimate("Hi", replacing="lost")


def test_removing_a_message_removes_its_branch(chat):
    later = chat.add(USER)
    chat.remove("first")
    assert chat.active == later
    chat.remove("second")
    assert chat.active == "question"
    for gone in ("first", "second", later, None):
        with pytest.raises(InvalidRequestError, match="node: no"):
            chat.remove(gone)
    assert chat.add(USER) != later
    chat.add(ANSWER, id="second", parent="question", usage=Usage(500, 5))
    assert chat.estimate().prompt_tokens == 505
    chat.remove("question")
    assert (chat.active, chat.estimate().prompt_tokens) == (None, 0)


def test_a_schema_that_expands_without_end_is_refused_everywhere():
    schema = {"type": "string"}
    for _ in range(60):
        schema = {"anyOf": [schema, schema]}
    tool = {"type": "function", "function": {"name": "f", "parameters": schema}}
    message = CHAT.user([schema])
    for call in (
        lambda: Conversation("gpt-4o", tools=[tool]),
        lambda: Conversation("gpt-4o", system=[schema]),
        lambda: Conversation("gpt-4o").add(message),
        lambda: Conversation("gpt-4o").estimate(message),
        lambda: tokguard.explain([message]),
        lambda: tokguard.trim([message], model="gpt-4o"),
    ):
        with pytest.raises(tokguard.RequestTooLargeError):
            call()


def test_a_conversation_and_a_meter_pickled_in_format_version_1():
    old, meter = pickle.loads((Path(__file__).parent / "version1.pickle").read_bytes())
    assert meter == tokguard.Meter(122, 122, 0, True, 128_000, 16_384, "o200k", "gpt-4o")
    assert tokguard.badge.text(meter) == tokguard.badge.text(old.estimate()) == "122 / 128,000"
    assert old.estimate(anchor="first").prompt_tokens == 111
    new = Conversation("gpt-4o", system="Be brief.", tools=CHAT.tools)
    new.add(USER)
    assert old.estimate("Hi", anchor="question") == new.estimate("Hi")
