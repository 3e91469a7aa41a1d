"""Trimming an agent's history to a quarter of its size, beside LangChain's trimmer."""

import json

import pytest
import tokguard
from fit_histories import Writer, request
from langchain_core.messages import trim_messages
from langchain_core.messages.utils import count_tokens_approximately


@pytest.mark.parametrize("turns", [20, 200, 2_000])
def test_fit(race, turns):
    writer = Writer()
    body = request("openai-chat", [event for _ in range(turns) for event in writer.turn(1)])
    window = tokguard.estimate(body, model="gpt-4o").upper // 4
    text = json.dumps(body["messages"])
    race(
        f"trim {len(body['messages']):,} messages",
        {
            "tokguard": lambda messages: tokguard.fit(
                messages, model="gpt-4o", window=window, reserve=0
            ),
            "LangChain trim_messages, approximate": lambda messages: trim_messages(
                messages,
                max_tokens=window,
                token_counter=count_tokens_approximately,
                include_system=True,
            ),
        },
        lambda: json.loads(text),
    )
