import json

import pytest
import tokguard
from core_shapes import APIS, agent_request, chat
from tokguard.chars import estimate_prompt_tokens


def test_characters_count_not_bytes():
    assert estimate_prompt_tokens(chat("語" * 8)) == (len("user") + 8) // 4 + 4
    assert estimate_prompt_tokens(chat("😀" * 9)) == 4 + 4


def test_the_whole_formula():
    request = agent_request("openai-chat")
    [tool] = request["tools"]
    [call] = request["messages"][2]["tool_calls"]
    schema = json.dumps(tool["function"]["parameters"], separators=(",", ":"), ensure_ascii=False)
    text = "".join(message["role"] + (message["content"] or "") for message in request["messages"])
    text += "".join(call["function"].values())
    text += tool["function"]["name"] + tool["function"]["description"] + schema
    expected = -(-len(text) // 4) + 4 * 4
    assert estimate_prompt_tokens(request) == expected
    found = tokguard.estimate(request, method="chars")
    assert (found.tokens, found.upper) == (expected, -(-expected * 5 // 4))


def test_an_image_is_85_whatever_its_size():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 9000}}
    assert estimate_prompt_tokens(chat([image, image])) == 1 + 4 + 170


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    "place", ["system", "user", "description", "parameter", "argument", "result"]
)
def test_every_shape_is_read(api, place):
    short, long = (agent_request(api, **{place: "x" * size}) for size in (4, 404))
    assert estimate_prompt_tokens(long) - estimate_prompt_tokens(short) == 100


def test_the_output_cap_is_left_out():
    assert estimate_prompt_tokens(chat("hi", max_tokens=9000)) == estimate_prompt_tokens(chat("hi"))
