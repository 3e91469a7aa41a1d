"""The fitting tools and the accuracy gate, on bills made up from a known rule."""

import pytest
from framing_requests import PROSE, chat_round, tokens, user

from tools.accuracy import estimators, requests, runs
from tools.accuracy.tables import Table
from tools.framing import bills, weights

MODEL = "gpt-4o"
WHERE = {"provider": "openai", "model": MODEL, "api": "openai-chat", "tags": []}


def made_up_request(n):
    """Each request costs 40 more than tokguard thinks, and one bill in ten was edited."""
    request = {"messages": [user(PROSE[: 200 + 15 * n])]}
    bill = tokens(request, "qwen3-32b") + 40 + (5_000 if n % 10 == 0 else 0)
    origin = {
        "source": f"project {n % 3}",
        "path": str(n),
        "provider": "groq",
        "model": "qwen3-32b",
    }
    return bills.bill_of({"request": request, "prompt_tokens": bill, **WHERE, **origin})


def made_up_run(source, extra_per_call):
    """Its system prompt of 20,000 tokens is missing, and a gap adds 7,000 more."""
    history, steps = [user()], []
    for n in range(30):
        bill = tokens(history, MODEL, method="exact") + 20_000 + extra_per_call * n
        step = {"messages": len(history), "prompt_tokens": bill + 7_000 * (n >= 20)}
        steps.append({**step, "gap": True} if n == 20 else step)
        call, result = chat_round({"city": "Lyon"})
        history = [*history, call, {**result, "content": PROSE[: 4_000 + 20 * n]}]
    row = {"request": {"messages": history}, "steps": steps, "complete": False, "source": source}
    return bills.run_of({**row, **WHERE})


def test_the_fit_finds_a_new_preamble_despite_edited_bills():
    evidence = bills.Evidence([made_up_request(n) for n in range(60)], [])
    table = requests.errors(evidence.requests, estimators.held_out(evidence))
    name, count, median, _, covered, _ = table.rows[-1]
    assert (name, count, covered) == ("All", "60", "90.0%")
    assert float(median.rstrip("%")) < 1


def test_the_fit_finds_the_cost_of_a_call_in_the_steps_of_a_run():
    run = made_up_run("project", extra_per_call=6)
    fitted = weights.fit(bills.Evidence([], [run]).bills())["gpt-4o/openai-chat"]
    stretches = list(runs.stretches(run))
    assert len(stretches) >= 2
    for stretch in stretches:
        added = weights.predict(stretch.last.best - stretch.first.best, fitted)
        assert added == pytest.approx(stretch.billed, abs=10)


def test_a_run_is_itemised_as_each_of_its_requests_would_be():
    run = made_up_run("project", 0)
    step = run.steps[7]
    alone = bills.bill_of({**run.row, "request": step.request, "prompt_tokens": step.tokens})
    assert alone.best.features.tolist() == step.best.features.tolist()
    assert len(step.request["messages"]) == 7


@pytest.mark.parametrize(
    ("row", "faults"),
    [
        (["GPT", "9", "1.0%", "99.0%"], 0),
        (["GPT", "9", "0.5%", "99.5%"], 0),
        (["GPT", "9", "1.1%", "99.0%"], 1),
        (["GPT", "9", "1.0%", "98.9%"], 1),
        (["GPT", "8", "1.0%", "99.0%"], 1),
        (["Claude", "9", "1.0%", "99.0%"], 1),
    ],
)
def test_the_gate_finds_figures_that_are_worse_than_documented(row, faults):
    header = ["", "Bills", "Median error", "`upper` covers"]
    page = f"Before.\n\n{Table(header, [['GPT', '9', '1.0%', '99.0%']])}\nAfter.\n"
    measured = Table(header, [row])
    assert len(list(measured.worse_than(page))) == faults
    assert measured.written_into(page) == f"Before.\n\n{measured}\nAfter.\n"
