"""What `trim` leaves is accepted by the provider: thinking, citations, bytes, images and roles."""

import base64
import json
import pickle
import random
from itertools import pairwise

import pytest
import tokguard
import trim_rules
from anthropic.types import TextBlock, ThinkingBlock
from fit_histories import FIELDS, MODELS, Writer, request
from fit_rules import GAP, RULES
from langchain_core import messages as lc
from media_files import image
from pydantic_ai import messages as pai

BINDS, CLAUDE = "claude-opus-5-6", "claude-sonnet-4-5"
PAGE = "the cache was rebuilt after each failing test. " * 30


def say(role, *blocks):
    return {"role": role, "content": list(blocks)}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def thinking(signature="c2ln"):
    return {"type": "thinking", "thinking": "Let me think. " * 20, "signature": signature}


def step(number, result=PAGE, *before):
    call = {"type": "tool_use", "id": f"c{number}", "name": "run", "input": {}}
    answer = {"type": "tool_result", "tool_use_id": f"c{number}", "content": result}
    return [say("assistant", *before, call), say("user", answer)]


def loop(count):
    return [say("user", text("Go."))] + [m for n in range(count) for m in step(n, PAGE, thinking())]


def trim(messages, model=BINDS, window=4000, **options):
    return tokguard.trim(messages, model=model, window=window, reserve=0, **options)


@pytest.mark.parametrize("keeps_history", [True, False])
@pytest.mark.parametrize("options", [{}, {"steps": ["drop"]}, {"target": 3000}, {"summary": "So."}])
@pytest.mark.parametrize("seed", range(3))
def test_no_thinking_is_sent_behind_an_edit(keeps_history, options, seed):
    pick, history, kept_thinking = random.Random(seed), [say("user", text("Go."))], 0
    sizes = [1, 1, 2, 3] * 4 + ([] if "steps" in options else [9, 40])
    for number in range(50):
        trimmed = trim(history, window=6000, **options)
        sent = {"messages": trimmed.request}
        trim_rules.check_thinking(sent)
        kept_thinking += number > 25 and any(trim_rules.signatures(sent))
        thoughts = [thinking(trim_rules.sign(sent, number))] * (pick.random() < 0.8)
        new = step(number, PAGE * pick.choice(sizes), *thoughts)
        if pick.random() < 0.15:
            new = [say("assistant", *thoughts, text("Done.")), say("user", text("Go on."))]
        history = (history if keeps_history else trimmed.request) + new
    # Thinking made since the last edit is known to be valid only in what `trim` last gave.
    assert bool(kept_thinking) != keeps_history


@pytest.mark.parametrize(
    ("model", "binds"),
    [
        *(
            (f"claude-{name}", True)
            for name in ("opus-5-5", "sonnet-5-6", "haiku-5-5", "fable-5-1")
        ),
        ("us.anthropic.claude-opus-5-6", True),
        ("openrouter/anthropic/claude-opus-5.6", True),
        *((f"claude-{name}", False) for name in ("opus-4-8", "opus-5", "fable-5", "mythos-5-1")),
    ],
)
def test_who_binds_thinking(model, binds):
    assert ("thinking" not in json.dumps(trim(loop(20), model).request)) == binds


def test_a_new_result_is_cut_without_the_loss_of_any_thinking():
    messages = loop(2) + step(2, PAGE * 100, thinking())
    trimmed = trim(messages)
    assert trimmed.request[:-1] == messages[:-1]


def test_recent_thinking_stays_when_the_server_is_asked_to_drop_what_is_void():
    binding = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    messages = loop(20)
    assert trim({"messages": messages, "thinking": binding}).request["messages"][-2] is messages[-2]


def test_a_reply_of_nothing_but_bound_thinking_goes_whole():
    messages = [*loop(20), say("assistant", thinking()), say("user", text("Go on.")), *step(20)]
    kept = trim(messages, window=8000).request
    assert all(message["content"] for message in kept)
    assert "thinking" not in json.dumps(kept)


def as_litellm(message):
    blocks = [thinking()]
    copies = {"thinking_blocks": blocks, "provider_specific_fields": {"thinking_blocks": blocks}}
    return message | copies


def as_openrouter(message):
    details = [{"type": "reasoning.text", "text": "Let me think.", "signature": "c2ln"}]
    return message | {"reasoning": message["reasoning_content"], "reasoning_details": details}


@pytest.mark.parametrize(
    ("api", "form"),
    [
        ("openai-chat", as_litellm),
        ("openai-chat", as_openrouter),
        ("bedrock-converse", dict),
        ("openai-responses", dict),
    ],
)
def test_every_form_of_bound_thinking_goes(api, form):
    whole = request(api, Writer().turn(30, thinking="always", finished=False))[FIELDS[api]]
    whole = [form(each) if each.get("role") == "assistant" else each for each in whole]
    left = json.dumps(trim(whole, api=api).request)
    assert "reasoning" not in left
    assert "c2ln" not in left


def test_thinking_leaves_the_objects_of_sdks_and_frameworks():
    words = text("Reading.")
    call = {"name": "run", "args": {}}
    forms = {
        "anthropic": lambda n: step(n, PAGE, ThinkingBlock(**thinking()), TextBlock(**words)),
        "langchain": lambda n: [
            lc.AIMessage([thinking(), words], tool_calls=[call | {"id": f"c{n}"}]),
            lc.ToolMessage(PAGE, tool_call_id=f"c{n}"),
        ],
        "pydantic-ai": lambda n: [
            pai.ModelResponse(
                [
                    pai.ThinkingPart("Let me think.", signature="c2ln"),
                    pai.TextPart("Reading."),
                    pai.ToolCallPart("run", {}, f"c{n}"),
                ]
            ),
            pai.ModelRequest([pai.ToolReturnPart("run", PAGE, f"c{n}")]),
        ],
    }
    for write in forms.values():
        messages = [{"role": "user", "content": "Go."}] + [m for n in range(20) for m in write(n)]
        kept = trim(messages).request
        assert "c2ln" not in repr(kept)
        assert "Reading." in repr(kept[-2])
        assert type(kept[-2]) is type(messages[-2])
        assert "c2ln" in repr(messages[-2])


@pytest.mark.parametrize("api", ["anthropic-messages", "bedrock-converse", "gemini"])
def test_old_reasoning_goes_before_any_result(api):
    writer, field = Writer(), FIELDS[api]
    replies = [writer.reply(60, calls=1)._replace(thought=writer.text(300)) for _ in range(20)]
    whole = request(api, ["Go.", *replies])
    window = tokguard.estimate(whole, model=MODELS[api]).tokens * 3 // 4
    trimmed = trim(whole, MODELS[api], window)
    left = json.dumps(trimmed.request, ensure_ascii=False)
    assert all(reply.results[0][1] in left for reply in replies)
    assert [reply.thought in left for reply in replies[1:4] + replies[-3:]] == [False] * 3 + [
        True
    ] * 3
    RULES[api](trimmed.request[field], whole[field])


@pytest.mark.parametrize("model", ["deepseek-reasoner", "kimi-k2.5", "unheard-of"])
def test_a_model_that_may_need_its_reasoning_keeps_it(model):
    whole = request("openai-chat", Writer().turn(30, thinking="always", finished=False))
    kept = trim(whole, model).request["messages"]
    assert all("reasoning_content" in each for each in kept if each["role"] == "assistant")


def found(number):
    source = {"source": f"kb/{number}", "title": "Page", "citations": {"enabled": True}}
    return {"type": "search_result", "content": [text(f"Fact {number}. {PAGE}")], **source}


def citing(sent, *numbers):
    sources = [each["source"] for each in trim_rules.search_results({"messages": sent})]
    citations = [
        {
            "type": "search_result_location",
            "source": f"kb/{number}",
            "cited_text": f"Fact {number}.",
            "search_result_index": sources.index(f"kb/{number}"),
        }
        for number in numbers
        if f"kb/{number}" in sources
    ]
    return text("So it is.", citations=citations)


@pytest.mark.parametrize("keeps_history", [True, False])
@pytest.mark.parametrize("steps", [["drop"], ["shorten", "clear", "drop"]])
def test_a_citation_follows_its_source_or_goes(keeps_history, steps):
    history = [say("user", text("Go.")), *step(0, [found(0)])]
    for number in range(1, 40):
        sent = trim(history, CLAUDE, steps=steps).request
        trim_rules.check_citations({"messages": sent})
        if number > 2:  # the source of this one is recent, and stays
            assert sent[-2]["content"][0]["citations"][-1]["source"] == f"kb/{number - 2}"
        new = step(number, [found(number)], citing(sent, 0, number - 4, number - 1))
        history = (history if keeps_history else sent) + new


def test_citations_of_documents_and_web_pages_go_with_them():
    document = {"type": "document", "source": {"type": "text", "data": PAGE * 20}}
    page = {
        "type": "web_search_result",
        "url": "u",
        "title": "t",
        "encrypted_content": "c2ln" * 9000,
    }
    search = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": [page]},
    ]
    citations = [
        {"type": "char_location", "cited_text": "the cache", "document_index": 0},
        {
            "type": "web_search_result_location",
            "cited_text": "x",
            "url": "u",
            "encrypted_index": "i",
        },
    ]
    messages = [say("user", text("Go.")), say("assistant", *search), say("user", document)]
    messages += [say("assistant", text("Read.")), say("user", text("And?"))]
    messages += [say("assistant", text("So.", citations=citations)), say("user", text("Thanks."))]
    assert trim(messages, CLAUDE).request[-2] == say("assistant", text("So."))


def test_converse_keeps_the_words_of_a_citation_whose_document_is_gone():
    document = {"document": {"name": "Notes", "format": "txt", "source": {"text": PAGE * 20}}}
    citation = {"title": "Notes", "location": {"documentChar": {"documentIndex": 0}}}
    cited = {"citationsContent": {"content": [{"text": "So."}], "citations": [citation]}}
    turns = [{"text": "Go."}, {"text": "Yes?"}, document, cited, {"text": "Thanks."}]
    messages = [say(("user", "assistant")[n % 2], block) for n, block in enumerate(turns)]
    assert trim(messages, MODELS["bedrock-converse"]).request[-2]["content"] == [{"text": "So."}]


def in_langchains_own_form(message):
    """What ChatAnthropic gives with `output_version="v1"`."""
    if message["role"] == "user":
        return lc.HumanMessage(message["content"])
    given = lc.AIMessage(message["content"], response_metadata={"model_provider": "anthropic"})
    return lc.AIMessage(content_blocks=given.content_blocks)


@pytest.mark.parametrize(
    "form", [in_langchains_own_form, lambda each: lc.convert_to_messages([each])[0]]
)
@pytest.mark.parametrize("kind", ["file", "text-plain", "search_result"])
def test_langchains_citations_follow_their_sources_or_go(form, kind):
    def source(name):
        if kind == "search_result":
            return found(name)
        if kind == "file":
            return {
                "type": kind,
                "base64": base64.b64encode(PAGE.encode()).decode(),
                "mime_type": "text/plain",
                "extras": {"title": f"kb/{name}"},
            }
        return {"type": kind, "text": PAGE, "mime_type": "text/plain", "title": f"kb/{name}"}

    def citation(name, number):
        where = {"type": "char_location", "document_title": f"kb/{name}", key: number}
        if kind == "search_result":
            where = {"type": "search_result_location", "source": f"kb/{name}", key: number}
        return {**where, "cited_text": "the cache"}

    key = "search_result_index" if kind == "search_result" else "document_index"
    messages = [say("user", text("Go.")), say("assistant", text("Yes?"))]
    messages += [say("user", source("old"), text(PAGE * 200)), say("assistant", text("Read."))]
    messages += [say("user", text("And?")), say("assistant", text("What?"))]
    cited = text("So.", citations=[citation("old", 0), citation("new", 1)])
    messages += [say("user", source("new")), say("assistant", cited), say("user", text("Thanks."))]
    [block] = trim(list(map(form, messages)), CLAUDE, 30_000, steps=["drop"]).request[-2].content
    [left] = block.get("citations") or block["annotations"]
    assert "kb/new" in str(left)
    assert left.get("extras", left)[key] == 0


def test_the_frameworks_citations_of_a_web_page_go_with_it():
    def page(url):
        return {"type": "web_search_result", "url": url, "title": "t", "encrypted_content": "c2ln"}

    def cite(url):
        kind = {"type": "web_search_result_location"}
        return {**kind, "url": url, "cited_text": "x", "encrypted_index": "i"}

    def in_langchain(url, words, citations):
        call = {"type": "server_tool_use", "id": url, "name": "web_search", "input": {}}
        result = {"type": "web_search_tool_result", "tool_use_id": url, "content": [page(url)]}
        reply = say("assistant", call, result, text(words, citations=citations))
        return [in_langchains_own_form(reply), lc.HumanMessage("Go on.")]

    def in_pydantic_ai(url, words, citations):
        parts = [
            pai.NativeToolCallPart("web_search", {}, url),
            pai.NativeToolReturnPart("web_search", [page(url)], url),
            pai.TextPart(
                words, provider_name="anthropic", provider_details={"citations": citations}
            ),
        ]
        return [pai.ModelResponse(parts), pai.ModelRequest([pai.UserPromptPart("Go on.")])]

    for write in (in_langchain, in_pydantic_ai):
        messages = [{"role": "user", "content": "Go."}, *write("old.example", PAGE * 30, [])]
        messages += write("new.example", "So.", [cite("old.example"), cite("new.example")])
        left = repr(trim(messages, CLAUDE).request)
        assert "old.example" not in left
        assert left.count("encrypted_index") == 1


def stored_calls(form, item_id):
    arguments, history = {"text": PAGE}, [{"role": "user", "content": "Go."}]
    for number in range(20):
        id = f"c{number}"
        item = {"type": "function_call", "id": item_id, "call_id": id, "name": "write"}
        item["arguments"] = json.dumps(arguments)
        call = {"type": "tool_call", "id": id, "name": "write", "args": arguments}
        replies = {
            "langchain": lc.AIMessage([item], tool_calls=[call]),
            "langchain v1": lc.AIMessage(content_blocks=[call | {"extras": {"item_id": item_id}}]),
            "langchain v0": lc.AIMessage(
                "",
                tool_calls=[call],
                additional_kwargs={"__openai_function_call_ids__": {id: item_id}},
            ),
        }
        if form == "items":
            history += [item, {"type": "function_call_output", "call_id": id, "output": "Done."}]
        elif form == "pydantic-ai":
            part = pai.ToolCallPart("write", arguments, id, id=item_id, provider_name="openai")
            answer = pai.ToolReturnPart("write", "Done.", id)
            history += [pai.ModelResponse([part]), pai.ModelRequest([answer])]
        else:
            history += [replies[form], lc.ToolMessage("Done.", tool_call_id=id)]
    return {"input" if form == "items" else "messages": history}


@pytest.mark.parametrize(
    "form", ["items", "langchain", "langchain v0", "langchain v1", "pydantic-ai"]
)
def test_a_call_that_openai_has_stored_is_whole_or_gone(form):
    def actions(body, model="gpt-5"):
        return {edit.action for edit in trim(body, model).edits}

    assert actions(stored_calls(form, "fc_1")) == {"dropped"}
    assert "cleared" in actions(stored_calls(form, "fc_1") | {"store": False})
    assert "cleared" in actions(stored_calls(form, "fc_1"), "openrouter/openai/gpt-5")
    assert "cleared" in actions(stored_calls(form, None))


def test_an_id_that_the_agents_sdk_made_up_names_no_stored_call():
    assert trim(stored_calls("items", "__fake_id__"), "gpt-5").edits[0].action == "cleared"


def test_a_tool_search_stays_with_what_it_loaded():
    call = {"type": "tool_search_call", "execution": "server", "arguments": {"query": PAGE}}
    tool = {"type": "function", "name": "run", "description": "Runs.", "parameters": {}}
    loaded = {"type": "tool_search_output", "execution": "server", "tools": [tool]}
    turn = [
        call,
        loaded,
        {"role": "assistant", "content": "Found."},
        {"role": "user", "content": "More."},
    ]
    for window in range(1000, 3000, 100):
        kept = trim([turn[-1], *turn * 20], "gpt-5", window, api="openai-responses").request
        assert kept.count(call) == kept.count(loaded)


def test_a_system_message_does_not_become_the_first():
    messages = [
        say("assistant", text(PAGE * 30)),
        say("user", text(GAP)),
        say("system", text("No.")),
    ]
    messages += [say("assistant", text("Yes.")), say("user", text("Go.")), *step(0)]
    kept = trim(messages, "claude-opus-4-8", api="anthropic-messages").request
    roles = [message["role"] for message in kept]
    place = roles.index("system")
    assert roles[place - 1 : place + 2] == ["user", "system", "assistant"]


def screenshots(count, size=0):
    data = base64.b64encode(image(64, 64).ljust(size * 3 // 4, b"\0")).decode()
    shot = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    messages = [say("user", text("Go."))] + [m for n in range(count) for m in step(n, [shot])]
    return {"model": CLAUDE, "max_tokens": 100, "messages": messages}


@pytest.mark.parametrize(
    ("count", "size", "exceeded"), [(42, 857_000, "bytes"), (101, 0, "images")]
)
def test_old_images_make_way_under_the_limits_on_bytes_and_images(count, size, exceeded):
    body = screenshots(count, size)
    verdict = tokguard.check(body)
    assert (verdict.fits, verdict.exceeded) == (False, exceeded)
    assert verdict.headroom > 0
    assert f" {exceeded}, where the provider takes" in str(verdict)
    assert pickle.loads(pickle.dumps(verdict)) == verdict
    assert tokguard.check(body) == verdict  # with its history seen before
    trimmed = tokguard.trim(body)
    sent = json.dumps(trimmed.request)
    assert len(sent) < 32_000_000
    assert count // 3 < sent.count('"image"') < count
    assert (trimmed.dropped, trimmed.request["messages"][-6:]) == ((), body["messages"][-6:])
    assert tokguard.check(tokguard.fit(body))


def test_each_host_has_its_own_limit_on_bytes():
    body = screenshots(25, 1_000_000)
    assert tokguard.check(body)
    assert tokguard.check(body, model=f"bedrock/{CLAUDE}").exceeded == "bytes"
    assert tokguard.check(screenshots(101), model=BINDS)


def test_one_result_that_passes_the_limit_on_bytes_is_cleared_but_the_users_file_is_not():
    body = screenshots(1, 33_000_000)
    assert [edit.action for edit in tokguard.trim(body).edits] == ["cleared"]
    body["messages"] = [say("user", *body["messages"][-1]["content"][0]["content"])]
    with pytest.raises(tokguard.ContextExceeded, match="bytes"):
        tokguard.trim(body)


@pytest.mark.parametrize("keeps_history", [True, False])
@pytest.mark.parametrize("api", ["openai-chat", "bedrock-converse"])
def test_roles_alternate_when_the_family_is_unknown(api, keeps_history):
    tokguard.models.register("test-trim-local", context_window=2048)
    writer, history = Writer(), []
    for _ in range(150):
        question = writer.text(60)
        history = history + request(api, [question])["messages"][-1:]
        sent = tokguard.trim(history, model="test-trim-local", api=api).request
        assert all(a["role"] != b["role"] for a, b in pairwise(sent))
        assert question in str(sent[-1])
        assert str(sent).count(GAP) <= 1
        reply = request(api, [writer.reply(60)])["messages"][-1:]
        history = (history if keeps_history else sent) + reply
    assert GAP in str(sent[0])
