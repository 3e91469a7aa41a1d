import colorsys
import re
import sqlite3
from contextlib import closing

import pytest
import tokguard
from playwright.sync_api import expect

ESTIMATED = re.compile(r"^~[\d,]+ / 128,000$")
MARKUP = "</option></dd><script>alert(1)</script><img src=x onerror=alert(2)>"


def badge(page):
    return page.locator("#badge summary")


def send(page, text):
    page.fill("#draft", text)
    page.press("#draft", "Enter")
    expect(page.locator("#draft")).to_have_value("")


def billed(page):
    """The provider's figure for the last reply on show, as the badge should write it."""
    bill = page.locator(".assistant .bill").last.inner_text().replace(",", "")
    return f"{sum(map(int, re.findall('[0-9]+', bill))):,}"


def ring_colour(page):
    stroke = page.locator(".tokguard-fill").evaluate("ring => getComputedStyle(ring).stroke")
    hue, saturation, _ = colorsys.rgb_to_hsv(*map(int, re.findall("[0-9]+", stroke)))
    if saturation < 0.1:
        return "grey"
    return {0: "red", 1: "amber", 12: "red"}[round(hue * 12)]


def test_the_tilde_comes_with_a_draft_and_goes_with_a_bill(page):
    page.type("#draft", "Hello there")
    request = [{"role": "user", "content": "Hello there"}]
    tokens = tokguard.estimate(request, model="gpt-4o").tokens
    expect(badge(page)).to_have_text(f"~{tokens} / 128,000")

    page.click("#send")
    figure = f"{billed(page)} / 128,000"
    expect(badge(page)).to_have_text(figure)

    page.type("#draft", "a")
    expect(badge(page)).to_have_text(ESTIMATED)
    page.press("#draft", "Backspace")
    expect(badge(page)).to_have_text(figure)


def test_clearing_the_stored_usage_and_reloading_shows_an_estimate(page, tmp_path):
    send(page, "Hello")
    page.reload()
    expect(badge(page)).to_have_text(f"{billed(page)} / 128,000")

    with closing(sqlite3.connect(tmp_path / "chat.db")) as database, database:
        assert database.execute("DELETE FROM usage").rowcount == 1
    page.reload()
    expect(badge(page)).to_have_text(ESTIMATED)


def test_the_forget_button_clears_the_usage(page):
    send(page, "Hello")
    page.click("#forget")
    expect(page.locator(".assistant .bill")).to_have_text("")
    page.reload()
    expect(badge(page)).to_have_text(ESTIMATED)


def test_switching_branch_changes_the_figure(page):
    send(page, "Short.")
    short = billed(page)
    page.click("text=Edit")
    send(page, "A far longer first message. " * 30)
    long = billed(page)
    assert short != long
    expect(badge(page)).to_have_text(f"{long} / 128,000")

    page.get_by_role("button", name="Previous branch").click()
    expect(page.locator(".user .content")).to_have_text("Short.")
    expect(badge(page)).to_have_text(f"{short} / 128,000")

    page.get_by_role("button", name="Retry").click()
    expect(page.locator(".assistant .position")).to_have_text("2 of 2")
    assert billed(page) != short
    expect(badge(page)).to_have_text(f"{billed(page)} / 128,000")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_ring_turns_amber_at_80_percent_and_red_at_95(page, scheme):
    page.emulate_media(color_scheme=scheme)
    page.select_option("#model", "small-1k")
    chat = tokguard.Conversation("gpt-4o")
    drafts = {chat.estimate("a " * n).prompt_tokens: "a " * n for n in range(1, 2000)}
    for limit, below, above in [(800, "grey", "amber"), (950, "amber", "red")]:
        under = max(tokens for tokens in drafts if tokens < limit)
        over = min(tokens for tokens in drafts if tokens >= limit)
        for tokens, colour in [(under, below), (over, above)]:
            page.fill("#draft", drafts[tokens])
            expect(badge(page)).to_have_text(f"~{tokens} / 1,000")
            assert ring_colour(page) == colour


def test_a_model_with_no_window_has_no_right_hand_side(page):
    page.select_option("#model", "local-no-window")
    page.fill("#draft", "Hello")
    expect(badge(page)).to_have_text(re.compile(r"^~\d+$"))
    send(page, "Hello")
    expect(badge(page)).to_have_text(billed(page))


def test_the_bill_of_one_model_is_an_estimate_for_the_next(page):
    send(page, "Hello")
    page.select_option("#model", "small-1k")
    expect(badge(page)).to_have_text(f"~{billed(page)} / 1,000")
    page.select_option("#model", "gpt-4o")
    expect(badge(page)).to_have_text(f"{billed(page)} / 128,000")


def test_a_click_opens_the_breakdown_and_typing_keeps_it_open(page):
    send(page, "Hello")
    expect(badge(page)).to_have_text(f"{billed(page)} / 128,000")
    breakdown = page.locator("#badge dl")
    expect(breakdown).to_be_hidden()
    badge(page).click()
    expect(breakdown.locator("dt")).to_have_text(
        ["History exact", "New input", "Headroom", "Model"], use_inner_text=True
    )

    expect(page.locator("#badge details p")).to_contain_text("messages ~")

    page.type("#draft", "More")
    expect(breakdown.locator("dd").nth(1)).to_have_text(re.compile(r"^~\d+$"))
    expect(breakdown).to_be_in_viewport(ratio=1)
    badge(page).press("Enter")
    expect(breakdown).to_be_hidden()


def test_markup_in_a_message_or_a_model_name_stays_text(serve, tab):
    with serve("--model", MARKUP) as url:
        tab.goto(url)
        tab.select_option("#model", label=MARKUP)
        expect(tab.locator("#badge dd").last).to_have_text(MARKUP)
        send(tab, MARKUP)
        expect(tab.locator(".user .content")).to_have_text(MARKUP)
        expect(tab.locator("nav a")).to_have_text(MARKUP[:60])
        expect(badge(tab)).to_have_text(billed(tab))
        expect(tab.locator("body script, body img")).to_have_count(0)


def test_a_message_that_cannot_fit_disables_send_and_stays_in_the_input(page):
    page.select_option("#model", "small-1k")
    expect(badge(page)).to_have_text("0 / 1,000")
    page.fill("#draft", "word " * 2000)
    expect(page.get_by_role("status")).to_contain_text("too long to send")
    expect(page.locator("#send")).to_be_disabled()
    expect(page.locator("#trim")).to_be_hidden()
    page.press("#draft", "Enter")
    expect(page.locator("#draft")).to_have_value("word " * 2000)
    sent = {"topic": 1, "parent": None, "text": "word " * 2000}
    assert page.request.post(f"{page.url.partition('#')[0]}api/send", data=sent).status == 400
    page.reload()
    expect(page.locator("nav a")).to_have_text("Empty topic")


def test_a_full_conversation_offers_to_trim_and_then_goes_on(page):
    page.select_option("#model", "small-1k")
    expect(badge(page)).to_have_text("0 / 1,000")
    for text in ("The task.", "second " * 300, "third " * 300):
        send(page, text)
    page.fill("#draft", "fourth " * 300)
    page.get_by_role("button", name="Trim the history").click()
    expect(page.locator("#send")).to_be_enabled()
    page.click("#send")
    expect(page.locator("#draft")).to_have_value("")
    said = page.locator(".user .content").all_inner_texts()
    assert (said[0], said[-1].split()[0]) == ("The task.", "fourth")
    assert not any("second" in text for text in said)


def test_topics_outlive_the_server(serve, tab):
    with serve() as url:
        tab.goto(url)
        expect(badge(tab)).to_have_text("0 / 128,000")
        send(tab, "明天早上的火车 🚆")
        figure = f"{billed(tab)} / 128,000"
        tab.click("#create")
        expect(tab.locator("nav a")).to_have_count(2)
        expect(badge(tab)).to_have_text("0 / 128,000")
    with serve() as url:
        tab.goto(url)
        tab.get_by_role("link", name="明天早上的火车 🚆").click()
        expect(badge(tab)).to_have_text(figure)


def test_the_server_refuses_what_the_page_would_not_send(page):
    def status(action, **options):
        return page.request.post(f"{page.url.partition('#')[0]}api/{action}", **options).status

    assert status("open", data={"topic": 1}) == 200
    assert status("open", data={"topic": 1}, headers={"Content-Type": "text/plain"}) == 403
    assert status("_page", data={"id": 1}) == 404
    assert status("open", data={"colour": 1}) == 400
    assert status("send", data={"topic": 1, "parent": 99, "text": "Hi"}) == 400
    assert status("send", data={"topic": 1, "parent": 1, "text": "My own parent"}) == 400
    assert status("send", data={"topic": 9, "parent": None, "text": "Hi"}) == 400
    assert status("switch", data={"topic": 1, "message": 99}) == 400
    assert status("meter", data={"topic": 1, "anchor": 99, "text": ""}) == 400
