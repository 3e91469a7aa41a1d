"""An agent loop that checks, trims and records on every turn.

Run `python examples/agent/agent.py`. The model and its tools are stand-ins, so it needs no key.
"""

from typing import Any

import tokguard
from stand_in import CATALOGUE, LOAD_TOOL, complete, run_tool

MODEL = "gpt-4o"
WINDOW = 6_000  # small, to see trimming soon; leave it out to use the model's own


def trim(request: dict[str, Any], verdict: tokguard.Verdict) -> dict[str, Any]:
    """`fit` knows no bills, so it is given less room where they run above its own estimate."""
    room = min(verdict.projected, tokguard.estimate(request).tokens) + verdict.headroom
    return tokguard.fit(request, method="fast", window=max(room, 1), reserve=0)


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
    print(f"{'estimate':>12} {'billed':>7} {'messages':>9}")
    while True:
        verdict = guard.check(request, window=WINDOW)
        if not verdict:
            print(f"trimming: {verdict}")
            request = trim(request, verdict)
            verdict = guard.check(request, window=WINDOW)

        response = complete(request)
        guard.record(request, response)  # the next estimate starts from this bill

        billed = response["usage"]["prompt_tokens"]
        print(f"{verdict.estimate!s:>12} {billed:>7,} {len(request['messages']):>9}")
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
