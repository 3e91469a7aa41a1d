"""Prepares a Chat request for a template as llama.cpp does, or as vLLM does, and renders it."""

from __future__ import annotations

import json
import re
import time
from typing import Any, NamedTuple

from .jinja import Engine

Json = dict[str, Any]

# The core estimates these itself.
_MEDIA = ("image_url", "input_audio", "video_url", "audio_url")
_MARK = "tokguard0mark"
_NULL_OR_FRACTION = re.compile(r'": (null|-?\d+[.e])')
_HELLO: Json = {"role": "user", "content": "Hi"}


class _Tags(NamedTuple):
    """What goes before a reply's reasoning, and between that and its words."""

    start: str
    end: str


_THINK = _Tags("<think>", "</think>")
# For templates that do not show their tags when they are tried, by a pattern in their source.
_USUAL_TAGS = {
    r"<\|channel\|>": _Tags(
        "<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"
    ),
    r"<\|channel>": _Tags("<|channel>thought\n", "<channel|>"),
    r"\[THINK\]": _Tags("[THINK]", "[/THINK]"),
    r"<\|START_THINKING\|>": _Tags("<|START_THINKING|>", "<|END_THINKING|>"),
    r"<\|content_thinking\|>": _Tags("<|content_thinking|>", "<|end_message|>"),
    r"content\.split\('</think>'\)|between <think></think>": _THINK,
    r"<\|tool_list_start\|>|List of tools: \[|<\|tool_calls_section_begin\|>": _THINK,
}


class NotChat(Exception):
    """The server would not write this request's prompt with the model's Chat template."""


class Lines(NamedTuple):
    """A request as `src/count/rendered.rs` writes it, in lines of JSON. The next request of a
    conversation repeats most of the lines."""

    holder: bytes
    """A number that tells one holder's requests from another's."""
    settings: bytes
    """An object of the request's other fields."""
    tools: bytes
    """A list, or nothing."""
    messages: list[bytes]

    @classmethod
    def of(cls, body: bytes) -> Lines:
        holder, settings, tools, *messages = body.split(b"\n")
        return cls(holder, settings, tools, messages)


class _Message(NamedTuple):
    plain: Json
    shaped: Json
    """The message with its content in the form that the template takes."""
    has_odd_values: bool
    """A call has an argument that is null or a fraction."""


class Prompter:
    """Renders one template. It first tries the template on sample messages, as servers do, to
    learn which forms of content, calls and reasoning it takes."""

    def __init__(self, template: Json, source: str, steps: int) -> None:
        self.source, self._is_vllm = source, template["host"] == "vllm"
        self._takes_effort: bool = self._is_vllm or template["takes_effort"]
        self.engine = Engine(template, source, steps)

        # llama.cpp adds an undefined variable to a string as if it were empty.
        self._empty: Json = {}
        if not self._is_vllm and not self._trial([_HELLO]):
            needed = (it for it in self.engine.free_variables() if self._trial([_HELLO], {it: ""}))
            self._empty = dict.fromkeys(list(needed)[:1], "")

        self._takes_thinking_parts = "[THINK]" in source and "reasoning_content" not in source
        marked = {"role": "user", "content": _MARK}
        as_parts = self._trial([{**_HELLO, "content": [{"type": "text", "text": _MARK}]}])
        self._takes_text = _MARK in self._trial([marked])
        # A template that expects a string may print the list, with its keys.
        self._takes_parts = _MARK in as_parts and not re.search(f"['\"]{_MARK}['\"]", as_parts)
        self._keeps_parts = (template["keeps_parts"] and _MARK in as_parts) or (
            self._takes_parts and (self._is_vllm or not self._takes_text)
        )
        self._takes_system = not (self._takes_text or self._takes_parts) or _MARK in self._trial(
            [self._shaped({**marked, "role": "system"}), self._shaped(_HELLO)]
        )
        self._takes_objects = self._shows_call({_MARK: 1}) or not self._shows_call(
            f'{{"{_MARK}":1}}'
        )
        on, off = (
            self._trial([self._shaped(_HELLO)], {"enable_thinking": it}) for it in (True, False)
        )
        switches = on[-16:] != off[-16:]
        opens_think = switches and _THINK.start in on[-32:] + off[-32:]
        self._tags = self._thinking_tags() or (_THINK if opens_think else None)
        self._thinks = switches or self._tags is not None

    def prompt(self, lines: Lines) -> str:
        remembered, read = self.engine.remembered, self._message
        request = json.loads(lines.settings)
        request |= request.get("extra_body") or {}  # as OpenAI's SDK merges it
        if self._is_vllm and request.get("chat_template"):
            raise NotChat
        messages = [remembered(read, line) for line in lines.messages]
        variables = self._variables(request)
        if lines.tools:
            variables["tools"] = remembered(self._tools, lines.tools)
        if not (self._is_vllm or self._takes_system):
            messages = self._without_system(messages)
        is_open = request.get("continue_final_message", not self._is_vllm)
        if is_open and messages and _is_plain_reply(messages[-1].plain):
            return self._left_open(messages, variables)
        prompt = self._rendered(messages, variables)
        # Gemma 4's template can close the model's turn after a result, and llama.cpp reopens it.
        reopens = prompt.endswith("<turn|>\n") and not self._is_vllm
        return f"{prompt}<|turn>model\n" if reopens else prompt

    def _variables(self, request: Json) -> Json:
        variables: Json = {"add_generation_prompt": request.get("add_generation_prompt", True)}
        if self._is_vllm:
            variables["documents"] = request.get("documents")
        else:
            variables["enable_thinking"] = self._thinks
        if self._takes_effort and (effort := request.get("reasoning_effort")):
            is_off = effort == "none" and not self._is_vllm
            variables |= {"enable_thinking": False} if is_off else {"reasoning_effort": effort}
        return variables | (request.get("chat_template_kwargs") or {})

    def _rendered(self, messages: list[_Message], variables: Json) -> str:
        shaped = [message.shaped for message in messages]
        has_odd_values = any(message.has_odd_values for message in messages)
        given = {**self._defaults(), **variables, "messages": shaped}
        return self.engine.render(given, has_odd_values=has_odd_values)

    def _defaults(self) -> Json:
        if self._is_vllm:  # it passes these as null, which a template can tell from undefined
            return {"tools": None, "documents": None}
        dates = {"date_string": time.strftime("%d %b %Y"), "datetime": time.strftime("%b %d %Y")}
        return self._empty | dates

    def _without_system(self, messages: list[_Message]) -> list[_Message]:
        """A first system message is put at the start of the next one."""
        if not messages or messages[0].plain["role"] != "system":
            return messages
        if len(messages) == 1:
            return []
        system, first, *rest = messages
        text = f"{_joined(system.plain['content'])}\n{_joined(first.plain['content'])}"
        plain = {**first.plain, "content": text}
        return [_Message(plain, self._shaped(plain), first.has_odd_values), *rest]

    def _left_open(self, messages: list[_Message], variables: Json) -> str:
        """The prompt whose last message is the start of the reply."""
        earlier, last = messages[:-1], messages[-1].plain
        words = _joined(last["content"], "\n" if self._is_vllm else "\n\n")
        reasoning = last.get("reasoning_content", "")
        closed, opened = (
            self._rendered(earlier, {**variables, "add_generation_prompt": it})
            for it in (False, True)
        )
        if self._is_vllm:
            return opened + words
        if not (words or reasoning):
            return closed
        # The server takes everything after the first difference between the two to be the opening
        # of a reply, even where that difference is in the middle of a marker.
        shared = len(closed)
        if not opened.startswith(closed):
            differences = (
                at for at, (a, b) in enumerate(zip(closed, opened, strict=False)) if a != b
            )
            shared = next(differences, len(opened))
        opening = opened[shared:]
        # For a model that thinks, the server writes the tags of reasoning even if there is none.
        if tags := self._tags:
            opening = opening.partition(tags.start)[0] + tags.start + reasoning
            opening += tags.end if words else ""
        return closed + opening + words

    def _tools(self, line: bytes) -> list[Json]:
        tools: list[Json] = json.loads(line)
        return tools if self._is_vllm else [_tool(tool) for tool in tools]

    def _message(self, line: bytes) -> _Message:
        given = json.loads(line)
        role, content = given["role"], given.get("content") or ""
        if role == "developer" and "<|channel|>" not in self.source:
            role = "system"
        if not isinstance(content, str):
            content = [_part(part) for part in content if part["type"] not in _MEDIA]
        message = {"role": role, "content": content}
        for key in ("reasoning_content", "name", "tool_call_id"):
            if given.get(key):
                message[key] = given[key]
        # vLLM takes reasoning under either name, and gives the template both.
        if self._is_vllm and (thought := given.get("reasoning") or given.get("reasoning_content")):
            message["reasoning"] = message["reasoning_content"] = thought
        if calls := given.get("tool_calls"):
            message["tool_calls"] = [self._call(call) for call in calls]
            # gpt-oss has its own name for reasoning, and refuses words beside it.
            if "reasoning_content" in message and "<|channel|>" in self.source:
                message["thinking"] = message["reasoning_content"]
                del message["content"]
        has_odd_values = bool(calls and _NULL_OR_FRACTION.search(json.dumps(message["tool_calls"])))
        return _Message(message, self._shaped(message), has_odd_values)

    def _call(self, given: Json) -> Json:
        name, arguments = given["function"]["name"], given["function"].get("arguments") or "{}"
        if isinstance(arguments, str) and self._takes_objects:
            arguments = json.loads(arguments)
        elif not isinstance(arguments, str) and not self._takes_objects:
            arguments = json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))
        call = {"type": "function", "function": {"name": name, "arguments": arguments}}
        return {**call, "id": given["id"]} if given.get("id") else call

    def _shaped(self, message: Json) -> Json:
        """The message with its content as a string or a list of parts, as the server gives it."""
        content = message.get("content")
        # Ministral has no field for reasoning, and reads it from a part of its own.
        if "reasoning_content" in message and self._takes_thinking_parts:
            thinking = {"type": "thinking", "thinking": message["reasoning_content"]}
            text = {"type": "text", "text": _joined(content or "")}
            return {**message, "content": [thinking, text]}
        if isinstance(content, list) and not self._keeps_parts:
            return {**message, "content": _joined(content)}
        if isinstance(content, str) and self._takes_parts and not self._takes_text:
            return {**message, "content": [{"type": "text", "text": content}]}
        return message

    def _thinking_tags(self) -> _Tags | None:
        reply = {"role": "assistant", "content": _MARK, "reasoning_content": _MARK}
        trial = self._trial([self._shaped(_HELLO), self._shaped(reply)], {"enable_thinking": True})
        found = re.search(rf"([<\[][^<>\[\]]*[>\]]\s*){_MARK}(\s*\S[^<\[]*){_MARK}", trial)
        usual = (tags for sign, tags in _USUAL_TAGS.items() if re.search(sign, self.source))
        return _Tags(found[1], found[2]) if found else next(usual, None)

    def _shows_call(self, arguments: object) -> bool:
        function, call_id = {"name": "run", "arguments": arguments}, "call00001"
        call = {"type": "function", "function": function, "id": call_id}
        messages: list[Json] = [
            _HELLO,
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "content": "Done", "name": "run", "tool_call_id": call_id},
        ]
        parameters = {"type": "object", "properties": {}}
        tools = [_tool({"function": {"name": "run", "parameters": parameters}})]
        return _MARK in self._trial([self._shaped(each) for each in messages], {"tools": tools})

    def _trial(self, messages: list[Json], variables: Json | None = None) -> str:
        """Renders messages to see how the template treats them. It is empty if that fails."""
        given = {**self._defaults(), **(variables or {}), "add_generation_prompt": True}
        try:
            return self.engine.render({**given, "messages": [{**each} for each in messages]})
        except Exception:
            return ""


def _part(given: Json) -> Json:
    if given["type"] != "text":
        raise NotChat
    return {"type": "text", "text": given["text"]}


def _is_plain_reply(message: Json) -> bool:
    return message["role"] == "assistant" and "tool_calls" not in message


def _joined(content: str | list[Json], between: str = "\n") -> str:
    return content if isinstance(content, str) else between.join(part["text"] for part in content)


def _tool(given: Json) -> Json:
    function = given["function"]
    known = {
        "name": function["name"],
        "description": function.get("description") or "",
        "parameters": function.get("parameters") or {},
    }
    return {"type": "function", "function": known}
