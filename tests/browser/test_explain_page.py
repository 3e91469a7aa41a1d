"""The page of an explanation, in a real browser."""

import pytest
import tokguard
from fit_histories import Writer, request

AREAS = """cells => cells.map(cell => {
    const box = cell.getBoundingClientRect();
    return box.width * box.height;
})"""


@pytest.mark.parametrize("rounds", [2, 220])
def test_area_shows_size(tab, rounds):
    body = request("anthropic-messages", Writer().turn(rounds, words=300))
    found = tokguard.explain(body, model="claude-sonnet-4-5")
    fetched = []
    tab.on("request", lambda request: fetched.append(request.url))
    tab.set_content(found.html())
    areas = sorted(tab.locator("#map div").evaluate_all(AREAS))
    [whole] = tab.locator("#map").evaluate_all(AREAS)
    tokens = sorted(part.tokens for part in found.parts if part.tokens)
    assert len(tokens) > 4.5 * rounds
    assert [area / whole * sum(tokens) for area in areas] == pytest.approx(tokens, rel=0.03)
    assert not fetched


def test_a_name_stays_text(tab):
    name = '"><script>document.title="x"</script>$cells'
    body = {"messages": [], "tools": [{"name": name, "input_schema": {}}], "model": "<b>m"}
    tab.set_content(tokguard.explain(body).html())
    assert tab.locator("script").count() == 0
    assert tab.locator("#map .tool b").text_content() == name
    assert "<b>m" in tab.locator("h1 + p").text_content()
