"""What the page can ask for. `meter` and `_conversation` are all it takes to show the badge."""

from collections import defaultdict
from typing import Any

import provider
import tokguard
from store import Message, Store, Topic
from tokguard import badge

Json = dict[str, Any]


class Chat:
    """Every action but `meter` answers with the whole state of the page."""

    def __init__(self, store: Store, models: list[str]) -> None:
        self.store = store
        self.models = models
        self.conversations: dict[int, tokguard.Conversation] = {}

    def meter(self, topic: int, anchor: int | None, text: str) -> Json:
        """The badge for a draft that would follow `anchor`. Called on every keystroke."""
        conversation = self.conversations.get(topic) or self._conversation(self._topic(topic))
        conversation.active = anchor
        meter = conversation.estimate(text)
        return {"html": badge.html(meter), "fits": (meter.headroom or 0) >= 0}

    def trim(self, topic: int, anchor: int | None, text: str) -> Json:
        """Starts a branch with as much of the history as leaves room for the draft."""
        draft = {"role": "user", "content": text}
        history = [*map(_wire, _path(self.store.messages(topic), anchor)), draft]
        model = self._topic(topic).model
        *kept, _ = tokguard.trim(history, model=model, keep=lambda each: each is draft).request
        last = None
        for message in kept:  # with no usage, since the old bills counted what is gone
            last = self.store.add_message(topic, last, message["role"], message["content"])
        if last is not None:
            self.store.set_active(topic, last)
        return self._page(topic)

    def open(self, topic: int | None) -> Json:
        """The topic, or the newest if there is no such topic."""
        topics = self.store.topics()
        if topic is not None and topic in topics:
            return self._page(topic)
        return self._page(max(topics)) if topics else self.create()

    def create(self) -> Json:
        empty = (topic.id for topic in self.store.topics().values() if topic.active is None)
        return self._page(next(empty, None) or self.store.add_topic(self.models[0]))

    def send(self, topic: int, parent: int | None, text: str) -> Json:
        if not text.strip():
            raise ValueError("the message is empty")
        if parent is not None and parent not in self.store.messages(topic):
            raise ValueError("no such message")
        return self.reply(topic, self.store.add_message(topic, parent, "user", text))

    def reply(self, topic: int, parent: int) -> Json:
        """Asks the provider. A second reply to one message starts a branch."""
        model = self._topic(topic).model
        path = _path(self.store.messages(topic), parent)
        meter = self._conversation(self._topic(topic)).estimate(anchor=parent)
        if (meter.headroom or 0) < 0:
            del self.conversations[topic]  # it holds a message that will not be stored
            raise ValueError(f"too long to send: {badge.text(meter)}")
        response = provider.complete({"model": model, "messages": [*map(_wire, path)]})
        answer = response["choices"][0]["message"]["content"]
        message = self.store.add_message(topic, parent, "assistant", answer)
        if usage := tokguard.read_usage(response):
            self.store.add_usage(message, model, usage)
        self.store.set_active(topic, message)
        return self._page(topic)

    def switch(self, topic: int, message: int) -> Json:
        """Shows the branch through `message`, down to its newest reply."""
        newest_child = {m.parent: m.id for m in self.store.messages(topic).values()}
        while message in newest_child:
            message = newest_child[message]
        self.store.set_active(topic, message)
        return self._page(topic)

    def pick(self, topic: int, model: str) -> Json:
        if model not in self.models:
            raise ValueError("no such model")
        self.store.set_model(topic, model)
        return self._page(topic)

    def forget(self, topic: int) -> Json:
        self.store.clear_usage(topic)
        return self._page(topic)

    def _conversation(self, topic: Topic) -> tokguard.Conversation:
        """Builds the topic's tree from the database, under the database's own ids."""
        conversation = self.conversations[topic.id] = tokguard.Conversation(topic.model)
        usage = self.store.usage(topic.id, topic.model)
        for m in self.store.messages(topic.id).values():
            conversation.add(_wire(m), id=m.id, parent=m.parent, usage=usage.get(m.id))
        return conversation

    def _topic(self, id: int) -> Topic:
        topic = self.store.topics().get(id)
        if topic is None:
            raise ValueError("no such topic")
        return topic if topic.model in self.models else topic._replace(model=self.models[0])

    def _page(self, id: int) -> Json:
        self.conversations.pop(id, None)  # the next keystroke reads what is stored now
        topic = self._topic(id)
        messages = self.store.messages(id)
        usage = self.store.usage(id, topic.model)
        children = defaultdict(list)
        for message in messages.values():
            children[message.parent].append(message.id)
        return {
            "topic": topic._asdict(),
            "topics": [other._asdict() for other in self.store.topics().values()],
            "models": self.models,
            "messages": [
                {**m._asdict(), "versions": children[m.parent], "bill": _bill(usage.get(m.id))}
                for m in _path(messages, topic.active)
            ],
        }


def _path(messages: dict[int, Message], last: int | None) -> list[Message]:
    path = []
    while last is not None:
        if last not in messages:
            raise ValueError("no such message")
        path.append(messages[last])
        last = messages[last].parent
    return path[::-1]


def _wire(message: Message) -> Json:
    return {"role": message.role, "content": message.content}


def _bill(usage: tokguard.Usage | None) -> str:
    return f"{usage.input_tokens:,} in · {usage.output_tokens:,} out" if usage else ""
