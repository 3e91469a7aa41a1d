"""An agent loop that keeps its whole history, and sends what fits.

Run `python examples/agent/agent.py`. The model and its tools are stand-ins, so it needs no key.
"""

from typing import Any

import tokguard
from stand_in import CATALOGUE, LOAD_TOOL, complete, run_tool

MODEL = "gpt-4o"
WINDOW = 6_000  # small, to see trimming soon; leave it out to use the model's own


def main() -> None:
    guard = tokguard.Guard()
    request: dict[str, Any] = {
        "model": MODEL,
        "max_tokens": 500,
        # The other tools are deferred: the model sees their names, and loads those it needs.
        "tools": [LOAD_TOOL],
        "messages": [
            {"role": "system", "content": "You are on call. Use the tools, then report briefly."},
            {"role": "user", "content": "Checkout has been slow since noon. Find out why."},
        ],
    }
    saved = 0
    print(f"{'estimate':>12} {'billed':>7} {'history':>8} {'edits':>6}")
    while True:
        trimmed = guard.trim(request, window=WINDOW)
        response = complete(trimmed.request)
        guard.record(trimmed.request, response)  # the next estimate starts from this bill

        estimate, billed = trimmed.verdict.estimate, response["usage"]["prompt_tokens"]
        history, edits = len(request["messages"]), len(trimmed.edits)
        print(f"{estimate!s:>12} {billed:>7,} {history:>8} {edits:>6}")
        undeferred = request | {"tools": list(CATALOGUE.values())}
        saved += tokguard.estimate(undeferred).tokens - tokguard.estimate(request).tokens

        reply = response["choices"][0]["message"]
        if not reply.get("tool_calls"):
            break
        request["messages"].append(reply)
        for call in reply["tool_calls"]:
            result = run_tool(call, request["tools"])
            request["messages"].append(
                {"role": "tool", "tool_call_id": call["id"], "content": result}
            )

    print(reply["content"])
    print(f"deferred tools saved {tokguard.wire.fmt_approx_tokens(saved)}")


if __name__ == "__main__":
    main()
