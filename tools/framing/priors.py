"""What is believed about each family's framing before the fit.

The features are those of src/count/framing/feature.rs. A belief comes from a published chat
template, from a provider's documentation, or from the difference between two bills. The fit moves
it as far as the bills demand, so a belief matters most where bills are few.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Profile:
    """A set of weights. It shares its parent's fitted value of every feature that it leaves out."""

    name: str
    parent: str | None = None
    weights: dict[str, float] = field(default_factory=dict)
    #: Margins for what the provider bills on some days or routes only.
    margins: dict[str, float] = field(default_factory=dict)
    #: Features that the fit leaves alone, here and in the profile's descendants.
    pinned: frozenset[str] = frozenset()


# Each feature's usual weight, and how far a family may well stray from it.

#: Features that are a number of occurrences.
OCCURRENCES: dict[str, tuple[float, float]] = {
    "Request": (3, 20),
    "Header": (0, 2),
    "Message": (4, 1),
    "System": (0, 1.5),
    "Assistant": (0, 1),
    "Repeat": (0, 0.7),
    "Block": (0, 0.5),
    "Name": (1, 0),
    "Document": (0, 10),
    "File": (0, 0),
    "Citations": (0, 10),
    "Thinking": (0, 3),
    "AdaptiveThinking": (0, 3),
    "NoThinking": (0, 3),
    "Tools": (100, 40),
    "Forced": (0, 8),
    "Named": (0, 5),
    "Serial": (0, 8),
    "ForcedSerial": (0, 8),
    "Tool": (10, 3),
    "Deferred": (0, 5),
    "Load": (5, 8),
    "Property": (0, 1.5),
    "Description": (0, 1.5),
    "Type": (0, 1.5),
    "Entry": (0, 1),
    "Object": (0, 5),
    "Schema": (0, 8),
    "JsonMode": (0, 10),
    "Round": (3, 4),
    "Parallel": (0, 4),
    "CallAfterText": (0, 1),
    "Call": (15, 6),
    "Result": (5, 0),
    "Argument": (5, 2),
    "Quoted": (0, 0.7),
    "Reasoning": (3, 4),
    "OldReasoning": (0, 1),
}
#: Features that are tokens of text, counted by a table or a vocabulary.
TEXTS: dict[str, tuple[float, float]] = {
    "Text": (1, 0),
    "ResultText": (1, 0),
    "NamedText": (0, 0),
    "ToolText": (1, 0.05),
    "DeferredText": (1, 0),
    "HiddenText": (0, 0),
    "SchemaText": (0, 0.08),
    "CallNameText": (1, 0.1),
    "ResultNameText": (1, 0),
    "ReasoningText": (1, 0),
    "OldReasoningText": (0, 0),
}
#: Features that are tokens inferred from the size of a file or of ciphertext.
INFERRED: dict[str, tuple[float, float]] = {
    "ResultFileText": (0, 0),
    "CitedFileText": (0, 0),
    "EncryptedText": (1, 0.05),
    "StreamedText": (0, 0.05),
    "OldEncryptedText": (0, 0),
    "OldStreamedText": (0, 0),
}
FEATURES = OCCURRENCES | TEXTS | INFERRED

TABLE = "table"
#: Margins that hold unless a profile gives its own. Where no bill says whether a thing is read,
#: `upper` allows for all of it. `TABLE` is the margin on all text that a table counts.
MARGINS = {
    "HiddenText": 1.0,
    "SchemaText": 1.0,
    "EncryptedText": 0.35,
    "OldReasoningText": 1.0,
    "OldEncryptedText": 1.0,
    "Call": 4.0,
    "Argument": 1.0,
    "Message": 0.5,
    "Document": 20.0,
    TABLE: 0.08,
}

KEEPS_REASONING = {"OldReasoning": 5.0, "OldReasoningText": 1.0, "OldEncryptedText": 1.0}
KEEPS_MARGINS = {"OldReasoningText": 0.0, "OldEncryptedText": 0.35}
DROPS_MARGINS = {"OldReasoningText": 0.0, "OldEncryptedText": 0.0}
#: The table is that of a similar tokenizer.
BORROWED_TABLE = {TABLE: 0.25}
#: Most hosts only constrain decoding with an output schema. These show it to the model.
READS_SCHEMA = {"SchemaText": 0.0}
#: Vertex, and Gemini before 2.5, bill the words of a tool or a call without their punctuation.
WORDS_ALONE = {
    **{"Tools": 0, "Tool": -1, "Property": -1, "Description": -1, "Type": 1, "Entry": -1},
    **{"Object": 0, "Round": 0, "Call": 0, "Result": 0, "Argument": 0, "Quoted": 0, "Reasoning": 0},
}
BARE: dict[str, float] = {"Request": 0, "Message": 0, **WORDS_ALONE}
NO_PUNCTUATION = frozenset({"Round", "Parallel", "Call", "Argument", "Quoted"})
#: OpenRouter mostly routes to Vertex, and at times to Google's own API.
EITHER_HOST = {"Tool": 25.0, "Property": 12.0, "Call": 24.0, "Argument": 4.0, "Object": 35.0}
#: Long runs give a call's framing to a token or two, and thinking to a tenth. Many are billed a
#: percent or two more than their transcripts hold, in steps that bring a tool's result.
CLAUDE_RUNS = {
    **{"Call": 5, "Argument": 0.2, "Message": 0.1, "ResultText": 0.024},
    **{"ReasoningText": 0.1, "EncryptedText": 0.1},
}
#: A description is billed in full, so a tool's text gets no discount that would suit short tools.
WHOLE_TOOLS = frozenset({"ToolText"})


def claude(name: str, parent: str, auto: int, forced: int, **more: float) -> Profile:
    """Anthropic publishes each model's tool preamble, for `auto` and for a forced choice."""
    return Profile(name, parent, {"Tools": auto, "Forced": forced - auto, **more})


# fmt: off
PROFILES = [
    Profile("generic", None, {"Request": 10, "Tools": 100},
            {TABLE: 0.25, "Request": 150, "Tools": 400, "Schema": 100, "Message": 2, "Call": 16},
            pinned=frozenset(FEATURES)),

    Profile("gpt-4o", None,
            {"Header": 4, "Tools": 5, "Named": 6, "NamedText": 1, "Tool": 0, "Schema": 8,
             "SchemaText": 1, "Round": 0, "Call": 8, "CallNameText": 2, "ResultNameText": 0,
             "Reasoning": 15},
            {**DROPS_MARGINS, **READS_SCHEMA, "Message": 0.1, "Call": 3, "Parallel": 25,
             "ResultNameText": 1},
            pinned=frozenset({"Request", "Header", "Message", "System", "Assistant", "Repeat",
                              "Block", "Tool", "ToolText", "Thinking", "AdaptiveThinking",
                              "NoThinking", "JsonMode", "CallNameText"})),
    Profile("gpt-4o/openai-chat", "gpt-4o", {"File": 211}),
    Profile("gpt-4o/openai-responses", "gpt-4o",
            {"Header": 0, "Tools": 3, "Named": 6, "Schema": 5, "Serial": 20, "ForcedSerial": 20},
            # At times a preamble on parallel calls comes with the tools.
            {"File": 31, "Tools": 220}),
    Profile("gpt-3.5", "gpt-4o"),
    Profile("o1", "gpt-4o",
            {"Request": 2, "Assistant": 2, "Header": 0, "Tools": 9, "Named": 0, "NamedText": 0,
             "Call": 7}),
    Profile("o1/openai-chat", "o1", {"File": 211}),
    Profile("gpt-5", "o1",
            {"Tools": 8, "Call": 14, "Schema": 5, "DeferredText": 0.3, "Load": 60,
             "EncryptedText": 0.9},
            {"DeferredText": 0.7, "Load": 15}),
    Profile("gpt-5/openai-chat", "gpt-5", {"Tools": 90, "File": 211}),
    Profile("gpt-5/openai-responses", "gpt-5", {"Serial": 78, "ForcedSerial": 78}),
    # OpenRouter calls these models through Responses.
    Profile("gpt-5@openrouter", "gpt-5"),
    # Parallel calls are wrapped in one call. Long runs show the framing to a token or two.
    Profile("gpt-5.4", "gpt-5", {"Parallel": 10, "CallAfterText": 0},
            {"Parallel": 4, "Call": 1, "ResultNameText": 0, "ResultText": 0.007}),
    Profile("gpt-5.4/openai-chat", "gpt-5/openai-chat"),
    Profile("gpt-5.4/openai-responses", "gpt-5.4", {"Serial": 78, "ForcedSerial": 78}),
    Profile("gpt-5.4@openrouter", "gpt-5@openrouter"),
    Profile("gpt-oss", None,
            {"Request": 63, "System": 4, "Assistant": 2, "Tools": 27, "Tool": 0, "Call": 13,
             "CallNameText": 2, "ResultNameText": 0, "Reasoning": 6, "Schema": 10, "SchemaText": 1},
            {**DROPS_MARGINS, **READS_SCHEMA},
            pinned=frozenset({"Message", "Tool", "ToolText", "CallNameText"})),
    Profile("gpt-oss@cerebras", "gpt-oss", {"Schema": 120, "JsonMode": 27}),
    Profile("gpt-oss@together", "gpt-oss", {"Schema": 0, "SchemaText": 0},
            {"SchemaText": 1, "Schema": 10}),
    Profile("gpt-oss@groq", "gpt-oss", {"Request": 67, "Schema": 60, "JsonMode": 25}),

    Profile("claude-4.5", None,
            {"Request": 4, "Message": 3, "System": -3, "Repeat": -2, "Document": 35,
             "Citations": 560, "CitedFileText": 0.4, "Thinking": 29, "Tools": 496, "Forced": 92,
             "Named": 1, "NamedText": 1, "Serial": -200, "Tool": 5, "DeferredText": 0,
             "Schema": 120,
             "SchemaText": 1.1, "Round": 8, "Parallel": 33, "Call": 32, "ResultNameText": 0,
             "Argument": 16, "Reasoning": 7},
            {**DROPS_MARGINS, **READS_SCHEMA, **CLAUDE_RUNS, "Serial": 200, "CitedFileText": 0.03,
             "Schema": 6, "Deferred": 12,
             # Runs of these models that think at every step are billed up to this much more a step.
             "Reasoning": 40},
            # Anthropic's counting endpoint gives the frame of a message exactly.
            pinned=frozenset({"Request", "Message", "Assistant"})),
    claude("claude-4", "claude-4.5", 313, 315, Serial=0, ForcedSerial=-38),
    # These models have no output schema of their own, so a Chat host makes it a forced tool.
    Profile("claude-4/openai-chat", "claude-4", {"Schema": 345}),
    claude("claude-3.5", "claude-4", 294, 261, ForcedSerial=0),
    claude("claude-3-haiku", "claude-4", 264, 355, ForcedSerial=0),
    claude("claude-3-sonnet", "claude-4", 159, 235, ForcedSerial=0),
    claude("claude-3-opus", "claude-4", 530, 281, ForcedSerial=0),
    Profile("claude-4.6", "claude-4.5", {"AdaptiveThinking": 8}, {"AdaptiveThinking": 12}),
    Profile("claude-4.7", "claude-4.6",
            {"Request": 6, "Message": 5, "Tools": 675, "Forced": 129, "Serial": 0, "Schema": 170,
             "Citations": 750,
             "AdaptiveThinking": 0},
            {"ResultText": 0.02, "Reasoning": 0}),
    claude("claude-4.8", "claude-4.7", 290, 410, Request=4, Message=2, Deferred=80),
    claude("claude-sonnet-5", "claude-4.8", 354, 474),

    Profile("gemini-2.5", None,
            {"Request": 0, "Message": 1, "Tools": 0, "Tool": 19, "Property": 1, "Description": 1,
             "Type": 2, "Entry": 1, "Object": 30, "Round": 0, "Call": 15, "Argument": 3,
             "Reasoning": 0, "EncryptedText": 0, "StreamedText": 0.9, "OldReasoningText": 1},
            {TABLE: 0.028, "EncryptedText": 1, "StreamedText": 0.06, "OldReasoningText": 0,
             "OldEncryptedText": 0, "Object": 15},
            pinned=frozenset({"Request", "Header", "Message", "System", "Assistant", "Repeat",
                              "Schema", "Thinking", "NoThinking", "Reasoning", "OldReasoning"})),
    Profile("gemini-2.5@vertex", "gemini-2.5",
            {**BARE, "EncryptedText": 1, "StreamedText": 0, "OldReasoningText": 0},
            {"OldReasoningText": 1, "EncryptedText": 0.5, "OldEncryptedText": 1}, NO_PUNCTUATION),
    Profile("gemini-2.5@openrouter", "gemini-2.5@vertex", margins=EITHER_HOST),
    Profile("gemini-2", "gemini-2.5", {**BARE, "StreamedText": 0}, pinned=NO_PUNCTUATION),
    Profile("gemini-3", "gemini-2.5",
            {"Tool": 10, "Description": 5, "Type": 5, "Property": 2, "Entry": 3, "Object": 5,
             "Argument": 1.5, "Quoted": 2.5, "EncryptedText": 1.15, "StreamedText": 0,
             "ResultFileText": 1.12},
            {"EncryptedText": 0.35, "ResultFileText": 0.07}),
    Profile("gemini-3@vertex", "gemini-3",
            {**BARE, "SchemaText": 1.1, "EncryptedText": 0, "OldReasoningText": 0,
             "ResultFileText": 0},
            {"OldReasoningText": 1, "Tool": 8, "EncryptedText": 1.3}, NO_PUNCTUATION),
    Profile("gemini-3@openrouter", "gemini-3@vertex", margins=EITHER_HOST),
    Profile("gemini-3.1", "gemini-3"),
    Profile("gemini-3.1@vertex", "gemini-3@vertex", {"EncryptedText": 1.15},
            {"EncryptedText": 0.35}),
    Profile("gemini-3.1@openrouter", "gemini-3.1@vertex", margins=EITHER_HOST),
    Profile("gemini-3.5", "gemini-3.1", {"OldEncryptedText": 1.15}, {"OldEncryptedText": 0.35}),
    Profile("gemini-3.5@vertex", "gemini-3.1@vertex", {"OldEncryptedText": 1.15},
            {"OldEncryptedText": 0.35}),
    Profile("gemini-3.5@openrouter", "gemini-3.5@vertex", margins=EITHER_HOST),
    Profile("gemma", "gemini-2.5", {"StreamedText": 0}),
    # Its template frames a turn with five tokens, and opens the reply with an empty thought.
    Profile("gemma-4", "gemma", {"Request": 8, "Message": 5, "Tools": 6}),
    Profile("gemma-4@cerebras", "gemma-4", {"Schema": 110, "SchemaText": 1, "JsonMode": 80}),

    Profile("grok", None,
            {"Request": 125, "Tools": 45, "Tool": 0, "Schema": 10, "SchemaText": 1,
             **KEEPS_REASONING},
            {**BORROWED_TABLE, **KEEPS_MARGINS, **READS_SCHEMA, "Request": 70}, WHOLE_TOOLS),
    Profile("grok@azure", "grok", {"Request": 0, "Message": 0, "Tools": 145}),
    # xAI puts a prompt of its own before these on some days and routes.
    Profile("grok-4", "grok", margins={"Request": 600}),
    Profile("grok-4@azure", "grok@azure", margins={"Request": 600}),
    Profile("grok-4-fast", "grok", margins={"Request": 420}),
    Profile("grok-4-fast@azure", "grok@azure"),
    Profile("grok-2", "grok", {"Request": 4, "Tools": 80}),
    Profile("grok-4.2", "grok", {"Request": 188, "Tools": 25, "Forced": -40}, {"Request": 0}),
    Profile("nova", None, {"Request": 0, "Message": 1, "Tools": 340, "Call": 35}, BORROWED_TABLE,
            WHOLE_TOOLS),
    Profile("nova-2", "nova", {"Request": 45, "Tools": 800, "Thinking": 50}),
    Profile("llama", None, {"Request": 5, "Message": 5, "Tools": 130, "Call": 11},
            pinned=WHOLE_TOOLS),
    # Some hosts write a longer prompt for tools, and one for an output schema.
    Profile("llama-3.1", "llama", {"Request": 30, "System": -5}, {"Tools": 280, "Schema": 70}),
    Profile("llama-4", "llama", {"Request": 6, "Tools": 70, "Call": 19}, {"Tools": 600}),
    Profile("llama-4@groq", "llama-4", {"Tools": 640, "Call": 29}, {"Tools": 0}),
    Profile("qwen", None, {"Message": 5, "Tools": 80, "Call": 19}),
    Profile("qwen-coder", "qwen", {"Tools": 210, "Argument": 8}),
    Profile("deepseek", None,
            {"Request": 2, "Message": 1, "System": -1, "Assistant": 1, "Call": 5},
            pinned=WHOLE_TOOLS),
    Profile("deepseek-3.2", "deepseek",
            {"Request": 3, "Tools": 215, "Round": 12, "Call": 17, "Argument": 14}),
    # It thinks unless told not to, and on some days a preamble says how hard.
    Profile("deepseek-4", "deepseek-3.2", margins={"Request": 80}),
    Profile("deepseek-4@together", "deepseek-4", {"Request": 82}, {"Request": 0}),
    Profile("mistral", None,
            {"Request": 1, "Message": 2, "Assistant": -1, "Tools": 2, "Round": 1, "Call": 3,
             "OldReasoningText": 1},
            {"OldReasoningText": 0}),
    # The prompt has a line of settings, unless the request sets a format for the reply.
    Profile("mistral-small", "mistral", {"Request": 13, "Schema": -12, "JsonMode": -12}),
    # Templates up to version 7 write each call as JSON, with its id over the call and the result.
    Profile("mistral-7", "mistral", {"Call": 36}, {"Call": 8}),
    Profile("glm", None, {"Message": 2, "Tools": 90, "Call": 5}, BORROWED_TABLE),
    Profile("glm-5", "glm", {"Request": 10}),
    # A call's id, which holds the tool's name, stands over the call and over the result. With no
    # system message, the template of K2 writes one.
    Profile("kimi", None, {"Tools": 5, "Tool": 5, "Assistant": 2, "CallNameText": 2},
            {"Request": 20}, WHOLE_TOOLS),
    # These two are read off the Moonshot recordings in anomalyco/opencode.
    Profile("kimi-2.5", "kimi", {"Request": 4, "Tools": 14, "Tool": 3, "Reasoning": 0}),
    Profile("kimi-3", "kimi",
            {"Request": 74, "Message": 12, "Assistant": 10, "CallAfterText": -22, "Tools": 38,
             "Round": 28, "Call": 31, "CallNameText": 2, "Argument": 12, "Reasoning": 0},
            {"Call": 8, "Message": 2}),
    Profile("minimax", None, {"Request": 20, "Tools": 120}, {**BORROWED_TABLE, "Request": 20},
            pinned=frozenset({"Schema"})),
]
# fmt: on

BY_NAME = {profile.name: profile for profile in PROFILES}


@functools.cache
def lineage(name: str) -> list[Profile]:
    """A profile, its parent, and so on up to its family's root."""
    profile = BY_NAME[name]
    return [profile, *(lineage(profile.parent) if profile.parent else [])]
