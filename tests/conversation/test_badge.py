import dataclasses
import json
import pickle
from xml.etree import ElementTree

import pytest
from tokguard import Meter, badge


def meter(history=2345, draft=0, *, exact=True, window=128_000, model="gpt-4o"):
    return Meter(history + draft, history, draft, exact, window, 16_384, "o200k", model)


def parsed(figures):
    return ElementTree.fromstring(badge.html(figures))


def breakdown(figures):
    cells = ["".join(cell.itertext()) for cell in parsed(figures).find(".//dl")]
    return dict(zip(cells[::2], cells[1::2], strict=True))


def fill(figures):
    return parsed(figures).find(".//circle[@class='tokguard-fill']")


@pytest.mark.parametrize(
    ("tokens", "tier"),
    [
        (0, "ok"),
        (102_399, "ok"),
        (102_400, "warn"),
        (121_599, "warn"),
        (121_600, "critical"),
        (10**9, "critical"),
    ],
)
def test_tier_changes_at_exactly_80_and_95_percent(tokens, tier):
    assert badge.tier(meter(tokens)) == tier
    assert badge.tier(meter(0, draft=tokens)) == tier
    assert parsed(meter(tokens)).get("data-tier") == tier


def test_tier_is_unknown_without_a_window():
    assert badge.tier(meter(10**9, window=None)) == "unknown"


@pytest.mark.parametrize(
    ("figures", "plain", "share"),
    [
        (meter(), "2,345 / 128,000", " (1.8%)"),
        (meter(exact=False), "~2,345 / 128,000", " (1.8%)"),
        (meter(2340, 5), "~2,345 / 128,000", " (1.8%)"),
        (meter(0), "0 / 128,000", " (0.0%)"),
        (meter(192_000), "192,000 / 128,000", " (150.0%)"),
        (meter(window=None), "2,345", ""),
        (meter(2340, 5, window=None), "~2,345", ""),
    ],
)
def test_text(figures, plain, share):
    assert badge.text(figures) == plain
    assert badge.text(figures, percent=True) == plain + share
    assert "".join(parsed(figures).find(".//summary").itertext()) == plain


def test_breakdown_tags_the_history_and_marks_each_estimate():
    assert breakdown(meter()) == {
        "History exact": "2,345",
        "New input": "0",
        "Headroom": "125,655",
        "Model": "gpt-4o",
    }
    assert breakdown(meter(2000, 30, exact=False)) == {
        "History estimated": "~2,000",
        "New input": "~30",
        "Headroom": "~125,970",
        "Model": "gpt-4o",
    }


def test_headroom_past_the_window_or_without_one():
    assert breakdown(meter(128_000))["Headroom"] == "0"
    assert breakdown(meter(128_000, 1500))["Headroom"] == "~1,500 over"
    assert breakdown(meter(window=None))["Headroom"] == "unknown"


@pytest.mark.parametrize(
    ("figures", "dashes"),
    [(meter(32_000), "25.0 100"), (meter(10**6), "100.0 100"), (meter(window=None), "0.0 100")],
)
def test_ring_is_filled_by_the_ratio(figures, dashes):
    assert fill(figures).get("stroke-dasharray") == dashes


def test_screen_readers_hear_the_figure_and_the_tier():
    label = parsed(meter(110_000, 1)).find(".//summary").get("aria-label")
    assert label == "Context: about 110,001 of 128,000 (85.9%), nearly full"


def test_a_model_name_stays_text():
    name = "\"'></dd><script>alert(1)</script>&amp;"
    assert breakdown(meter(model=name))["Model"] == name
    assert parsed(meter(model=name)).find(".//script") is None


def test_meter_is_a_frozen_value_that_survives_json_and_pickle():
    figures = meter(2340, 5)
    assert Meter(**json.loads(json.dumps(figures.to_dict()))) == figures
    assert pickle.loads(pickle.dumps(figures)) == figures
    with pytest.raises(dataclasses.FrozenInstanceError):
        figures.prompt_tokens = 0
