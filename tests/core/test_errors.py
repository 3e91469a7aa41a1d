import json
import pickle

import pytest
import tokguard
from core_shapes import APIS, agent_request, chat
from hypothesis import given, settings
from hypothesis import strategies as st
from tokguard import InvalidRequestError

SECRET = "the password is swordfish"


@pytest.mark.parametrize(
    ("request_", "path"),
    [
        ({}, ""),
        ({"question": SECRET}, ""),
        ({"messages": [], "contents": []}, ""),
        ('"text"', ""),
        ({"messages": SECRET}, "messages"),
        ({"messages": [SECRET]}, "messages[0]"),
        ({"messages": [{"content": SECRET}]}, "messages[0].role"),
        ({"messages": [{"role": "user", "text": SECRET}]}, "messages[0].content"),
        (chat(5), "messages[0].content"),
        (chat([{"type": "text", "text": [SECRET]}]), "messages[0].content[0].text"),
        (chat("hi", tools=SECRET), "tools"),
        (chat("hi", max_tokens=True), "max_tokens"),
        (chat("hi", max_tokens=SECRET), "max_tokens"),
        (chat("hi", n=1.5), "n"),
        (chat("hi", model=4), "model"),
        (chat("hi", metadata={SECRET: object()}), "metadata.*"),
        ({"messages": iter([])}, "messages"),
        ({"input": 5}, "input"),
        ({"contents": [{"role": "user", "content": SECRET}]}, "contents[0].parts"),
        ('{"messages": [{"role": "user", "content": "' + SECRET, "messages[0].content"),
        (b'{"messages": [], "x": "\xff"}', "x"),
        ('{"messages": []} {}', ""),
        ('{"messages": [], "x": NaN}', "x"),
        ("", ""),
    ],
)
def test_a_bad_request_names_the_place_and_not_the_text(request_, path):
    with pytest.raises(InvalidRequestError) as caught:
        tokguard.estimate(request_)
    error = caught.value
    assert isinstance(error, ValueError)
    assert error.path == path
    assert "swordfish" not in f"{error} {error!r}"
    assert pickle.loads(pickle.dumps(error)).path == path


def test_the_wrong_api_is_an_error_not_a_small_number():
    with pytest.raises(InvalidRequestError, match="contents"):
        tokguard.estimate(chat("hi"), api="gemini")


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"request": None}, TypeError),
        ({"request": 5}, TypeError),
        ({"request": object()}, TypeError),
        ({"model": 5}, TypeError),
        ({"method": None}, TypeError),
        ({"method": "slow"}, ValueError),
        ({"api": "openai"}, ValueError),
        ({"window": "8k"}, TypeError),
        ({"window": True}, TypeError),
        ({"window": 0}, ValueError),
        ({"reserve": -1}, ValueError),
    ],
)
def test_wrong_arguments(options, error):
    with pytest.raises(error):
        tokguard.check(**{"request": chat("hi"), **options})


def test_exact_needs_a_vocabulary():
    with pytest.raises(tokguard.NoTokenizerError, match="register"):
        tokguard.estimate(chat("hi", "gemini-2.5-flash"), method="exact")
    with pytest.raises(tokguard.NoTokenizerError, match="model"):
        tokguard.count("hi", method="exact")


def test_an_objects_own_error_reaches_the_caller():
    class Broken:
        def model_dump(self, **_):
            raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        tokguard.estimate([Broken()])


@settings(max_examples=1000)
@given(
    st.lists(
        st.sampled_from([*'[]{}:,"\\ \n-+.eE01u/', '"a"', "00e9", "true", "null"]), max_size=12
    )
)
def test_the_parser_takes_exactly_what_json_takes(pieces):
    body = '{"messages":[],"x":' + "".join(pieces) + "}"
    try:
        json.loads(body)
    except ValueError:
        with pytest.raises(InvalidRequestError, match="malformed JSON at line"):
            tokguard.estimate(body)
    else:
        assert tokguard.estimate(body) == tokguard.estimate({"messages": []})


def places(value):
    if isinstance(value, (dict, list)):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@pytest.mark.parametrize("api", APIS)
def test_any_value_in_any_place_gives_a_sound_answer_or_a_typed_error(api):
    request, answers = agent_request(api), 0
    for holder, key in places(request):
        kept = holder[key]
        for holder[key] in (
            None,
            True,
            -1,
            10**50,
            1e308,
            "",
            "x",
            b"x",
            [],
            [[]],
            {},
            {"type": 1},
        ):
            try:
                verdict = tokguard.check(request, window=10_000)
            except InvalidRequestError:
                continue
            answers += 1
            assert verdict.projected >= verdict.estimate.tokens
            assert verdict.fits == (verdict.projected + verdict.reserve <= 10_000)
        holder[key] = kept
    assert answers > 100
