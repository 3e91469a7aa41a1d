"""A stand-in for an LLM provider: canned answers, with a bill, in the Chat Completions shape.

To talk to a real model, have `complete` return
`client.chat.completions.create(**request).model_dump()`.
"""

from itertools import cycle
from typing import Any

import tokguard

ANSWERS = cycle(
    [
        "This reply came with a bill, so the meter now shows the provider's own figure. "
        "Start typing and the ~ comes back: only your draft is estimated.",
        "Each branch has its own history. Retry this reply or edit your message, then step "
        "between the versions with the arrows, and the figure follows the branch you are on.",
        "The ring turns amber at 80% of the window and red at 95%. Pick the small model and "
        "paste a page of text to see it, or click the badge for the breakdown. "
        "Forget the usage, and the whole history is estimated again.",
    ]
)


def complete(request: dict[str, Any]) -> dict[str, Any]:
    """Answers the request, and bills it as GPT-4o would."""
    answer = next(ANSWERS)
    return {
        "choices": [{"message": {"role": "assistant", "content": answer}}],
        "usage": {
            "prompt_tokens": tokguard.estimate(request, model="gpt-4o", method="exact").tokens,
            "completion_tokens": tokguard.count(answer, "gpt-4o", method="exact"),
        },
    }
