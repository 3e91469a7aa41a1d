"""What a keystroke costs as the history grows."""

from functools import partial

import peers
import tokguard

MODEL = "gpt-4o"
DRAFT = "And when does the last train of the evening leave, if I travel on a Sunday?"


def history(length):
    text = "Message {}: the first train leaves at 06:31, with one change, and arrives at 11:17. "
    roles = ("user", "assistant")
    return [{"role": roles[n % 2], "content": text.format(n) * 4} for n in range(length)]


def conversation(messages):
    chat = tokguard.Conversation(MODEL)
    for message in messages:
        chat.add(message)
    return chat


def test_keystroke(race):
    long = history(10_000)
    request = [*long, {"role": "user", "content": DRAFT}]
    chat = conversation(long)
    assert chat.estimate(DRAFT).prompt_tokens == tokguard.estimate(request, model=MODEL).tokens
    encode = peers.encoding("o200k_base").encode_ordinary
    race(
        "A keystroke on a history with no bills",
        {
            "Conversation, 10,000 messages": partial(chat.estimate, DRAFT),
            "Conversation, 10 messages": partial(conversation(history(10)).estimate, DRAFT),
            "tokguard.estimate, 10,000 messages": partial(tokguard.estimate, request, model=MODEL),
            "tiktoken, 10,000 messages": lambda: sum(len(encode(m["content"])) for m in request),
        },
    )


def test_loading_a_history(race):
    messages = history(1000)
    encode = peers.encoding("o200k_base").encode_ordinary
    race(
        "Loading 1,000 stored messages",
        {
            "Conversation.add": partial(conversation, messages),
            "tiktoken": lambda: [len(encode(message["content"])) for message in messages],
        },
    )
