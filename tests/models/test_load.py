"""`models.load`. Documents have the shapes that their projects publish, and made-up models."""

import copy
import json
import random
import subprocess
import sys
import threading
from decimal import Decimal
from importlib.metadata import distribution

import openai
import pytest
import tokguard
from openai.pagination import SyncPage
from tokguard import UnknownModelError, Usage, models

ASK = [{"role": "user", "content": "Which train leaves first?"}]


def litellm(name="claude-test-9", **more):
    row = {
        "litellm_provider": "anthropic",
        "mode": "chat",
        "max_input_tokens": 300_000,
        "max_output_tokens": 8192,
        "input_cost_per_token": 3e-06,
        "output_cost_per_token": 1.5e-05,
        "cache_read_input_token_cost": 3e-07,
        "input_cost_per_token_above_200k_tokens": 6e-06,
        "output_cost_per_token_above_200k_tokens": 2.25e-05,
        "input_cost_per_token_batches": 1.5e-06,
        "output_cost_per_token_batches": 7.5e-06,
    }
    return {"sample_spec": {"max_input_tokens": "max input tokens"}, name: {**row, **more}}


MODELS_DEV = {
    "togetherai": {
        "id": "togetherai",
        "models": {
            "acme/Test-9B": {
                "id": "acme/Test-9B",
                "limit": {"context": 400_000, "input": 380_000, "output": 20_000},
                "cost": {
                    "input": 0.2,
                    "output": 0.6,
                    "tiers": [
                        {"input": 0.4, "output": 1, "tier": {"type": "context", "size": 272_000}}
                    ],
                    "context_over_200k": {"input": 0.4, "output": 1},
                },
                "experimental": {
                    "modes": {
                        "fast": {
                            "cost": {"input": 0.5, "output": 1.5},
                            "provider": {"body": {"service_tier": "priority"}},
                        },
                        "pro": {"provider": {"body": {"reasoning": {"mode": "pro"}}}},
                    }
                },
            },
            "acme/Painter": {"id": "acme/Painter", "limit": {"context": 0, "output": 0}},
        },
    },
    "newhost": {
        "models": {"test-1": {"limit": {"context": 9000}, "cost": {"input": 1, "output": 2}}}
    },
}
OPENROUTER = {
    "data": [
        {
            "id": "acme/test-70b",
            "context_length": 65_536,
            "top_provider": {"context_length": 65_536, "max_completion_tokens": None},
            "pricing": {
                "prompt": "0.0000005",
                "completion": "0.000002",
                "internal_reasoning": "0",
                "overrides": [{"min_prompt_tokens": 32_000, "prompt": "0.000001"}],
            },
        },
        {
            "id": "acme/router",
            "context_length": 2000,
            "pricing": {"prompt": "-1", "completion": "-1"},
        },
    ]
}
VLLM = {
    "object": "list",
    "data": [
        {"id": "Test-Served", "root": "/models/Qwen3-8B", "parent": None, "max_model_len": 12_288},
        {"id": "test-lora", "root": "/loras/a", "parent": "Test-Served", "max_model_len": None},
    ],
}
PROPS = {
    "default_generation_settings": {"params": {"seed": 1}, "n_ctx": 4096},
    "total_slots": 4,
    "model_path": "/models/Llama-3.1-8B-Instruct-Q4_K_M.gguf",
    "chat_template": "{% for message in messages %}{{ message.content }}{% endfor %}",
    "bos_token": "<s>",
}
OLLAMA = {
    "parameters": 'stop           "<|im_end|>"\nnum_ctx        16384',
    "template": "{{- range .Messages }}{{ .Content }}{{ end }}",
    "model_info": {"general.architecture": "qwen3", "qwen3.context_length": 40_960},
}


def dollars(model, input_tokens, output_tokens=0, **more):
    return tokguard.cost(
        Usage(input_tokens=input_tokens, output_tokens=output_tokens, **more), model
    )


def in_new_process(code):
    """For what would change the bundled models of every later test."""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def test_litellms_table_gives_limits_and_prices():
    [model] = models.load(litellm())
    assert model == models.Model("claude-test-9", "anthropic", 300_000, None, 8192, "claude")
    assert models.get("anthropic/claude-test-9-20300101") == model
    assert tokguard.check(ASK, model="claude-test-9").window == 300_000
    assert dollars("claude-test-9", 1000, 100, cached_tokens=500) == Decimal("0.00315")
    assert dollars("claude-test-9", 250_000, 1000) == Decimal("1.5225")
    assert dollars("claude-test-9", 1000, service_tier="batch") == Decimal("0.0015")


def test_a_reseller_gets_a_loaded_models_window_but_not_its_price():
    models.load(litellm("claude-test-resold"))
    assert models.get("databricks/claude-test-resold").context_window == 300_000
    with pytest.raises(UnknownModelError):
        dollars("databricks/claude-test-resold", 1000)


def test_each_of_bedrocks_regions_has_its_own_price():
    rows = litellm("anthropic.claude-test-8", litellm_provider="bedrock_converse")
    rows |= litellm(
        "us.anthropic.claude-test-8", litellm_provider="bedrock_converse", input_cost_per_token=4e-6
    )
    models.load(rows)
    assert dollars("anthropic.claude-test-8", 1000) == Decimal("0.003")
    assert dollars("bedrock/us.anthropic.claude-test-8", 1000) == Decimal("0.004")


def test_models_dev_gives_both_limits_and_where_dearer_prompts_start():
    assert len(models.load(MODELS_DEV)) == 2
    model = models.get("together_ai/acme/Test-9B")
    assert (model.context_window, model.max_input_tokens) == (400_000, 380_000)
    assert dollars("together/acme/Test-9B", 250_000) == Decimal("0.05")
    assert dollars("together/acme/Test-9B", 300_000) == Decimal("0.12")
    assert dollars("together/acme/Test-9B", 100_000, service_tier="priority") == Decimal("0.05")


def test_a_loaded_model_is_admitted_and_charged_under_a_dollar_budget():
    row = {"litellm_provider": "openai", "mode": "chat", "max_input_tokens": 9000}
    row |= {"input_cost_per_token": 1e-4, "output_cost_per_token": 1e-3}
    guard = tokguard.Guard(budget=tokguard.Budget(1, unit="usd", per=None))
    request = {"model": "test-first-day", "messages": ASK, "max_tokens": 600}
    with pytest.raises(UnknownModelError), guard.admit(request):
        pass
    models.load({"test-first-day": row})
    with guard.admit(request) as call:
        call.feed(Usage(input_tokens=100, output_tokens=500))
    assert call.decision().cost == Decimal("0.51")
    with pytest.raises(tokguard.BudgetExceeded), guard.admit(request):
        pass


def test_a_host_that_is_not_bundled_is_known_by_its_prefix():
    models.load(MODELS_DEV)
    assert models.get("newhost/test-1").provider == "newhost"
    assert dollars("newhost/test-1", 1000) == Decimal("0.001")
    with pytest.raises(UnknownModelError):
        models.get("test-1")


def test_openrouters_list():
    models.load(OPENROUTER)
    for name in ("openrouter/acme/test-70b", "acme/test-70b"):
        assert models.get(name).context_window == 65_536
        assert dollars(name, 40_000, 1000, reasoning_tokens=1000) == Decimal("0.042")
    with pytest.raises(UnknownModelError):
        dollars("openrouter/acme/router", 1)


def test_vllm_gives_the_served_window_and_the_model_behind_an_alias():
    assert [model.context_window for model in models.load(VLLM)] == [12_288, 12_288]
    for name in ("Test-Served", "hosted_vllm/Test-Served", "openai/test-lora"):
        model = models.get(name)
        assert (model.provider, model.family) == ("vllm", "qwen")
    with pytest.raises(UnknownModelError):
        models.get("groq/Test-Served")


def test_llama_cpp_keeps_one_token_for_the_reply():
    [model] = models.load(PROPS, name="test-props")
    assert model == models.Model("test-props", "llama-cpp", 4096, 4095, None, "llama")


def test_ollama_gives_the_served_window_before_the_trained_one():
    assert models.load(OLLAMA, name="test-ollama:latest")[0].context_window == 16_384
    assert models.get("ollama_chat/test-ollama").context_window == 16_384


def test_ollamas_own_default_is_not_taken_for_the_trained_window():
    """Ollama 0.24 cut a prompt to 4,096 tokens for a model that was trained for 131,072."""
    unset = {**OLLAMA, "parameters": None}
    assert models.load(unset, name="test-o:8b")[0].context_window is None
    with pytest.raises(UnknownModelError, match="no window on record"):
        tokguard.check(ASK, model="test-o:8b")
    assert models.register("test-o:8b", context_window=32_768).context_window == 32_768
    assert models.load(unset, name="test-o:120b-cloud")[0].context_window == 40_960
    small = {"model_info": {"general.architecture": "bert", "bert.context_length": 512}}
    assert models.load(small, name="test-o:small")[0].context_window == 512


@pytest.mark.parametrize(("asked", "window"), [(8192, 8192), (32_768, 32_768), (200_000, 40_960)])
def test_a_requests_num_ctx_holds_up_to_the_trained_window(asked, window):
    models.load(OLLAMA, name="test-asked:8b")
    request = {"model": "test-asked:8b", "messages": ASK, "options": {"num_ctx": asked}}
    assert tokguard.check(request).window == window


def test_the_object_that_an_sdk_returned_can_be_loaded():
    page = SyncPage[openai.types.Model].construct(**VLLM)
    assert models.load(page) == models.load(VLLM)


def test_every_form_of_a_document_gives_the_same(tmp_path):
    text, path = json.dumps(VLLM), tmp_path / "models.json"
    path.write_text(text, "utf-8-sig")
    forms = [VLLM, text, text.encode(), text.encode("utf-16"), path, str(path)]
    assert len({models.load(form) for form in forms}) == 1


def test_a_registration_wins_and_follows_later_loads_for_the_rest():
    models.load(litellm("claude-test-5"))
    models.register("claude-test-5", max_output_tokens=100)
    models.register("test-deployment", like="claude-test-5", context_window=5000)
    models.load(litellm("claude-test-5", max_input_tokens=700_000, input_cost_per_token=1e-6))
    model, deployment = models.get("claude-test-5"), models.get("test-deployment")
    assert (model.context_window, model.max_output_tokens) == (700_000, 100)
    assert (deployment.context_window, deployment.max_output_tokens) == (5000, 100)
    assert dollars("test-deployment", 1000) == dollars("claude-test-5", 1000) == Decimal("0.001")
    models.register("claude-test-5", prices={"input": 9, "output": 9})
    assert dollars("claude-test-5", 1000) == Decimal("0.009")


def test_a_registered_window_replaces_a_servers():
    models.load(PROPS, name="test-wider")
    assert models.register("test-wider", context_window=9000).max_input_tokens is None


def test_litellms_real_table_wins_and_loses_nothing():
    table = distribution("litellm").locate_file(
        "litellm/model_prices_and_context_window_backup.json"
    )
    in_new_process(f"""if True:
        import json, tokguard
        from tokguard import models
        names = ["gpt-5", "gemini-2.5-flash", "openrouter/openai/gpt-5", "text-embedding-ada-002"]
        before = [models.get(name).context_window for name in names]
        rows = json.load(open({str(table)!r}, "rb"))
        rows["gpt-4o"] |= dict(max_input_tokens=64_000, input_cost_per_token=1e-3)
        assert len(models.load(rows)) > 2000
        assert [models.get(name).context_window for name in names] == before
        assert models.get("gpt-4o").context_window == 64_000
        assert models.get("gpt-4").max_output_tokens == 8192  # LiteLLM's 4,096 is known to be wrong
        assert tokguard.cost(tokguard.Usage(input_tokens=1000, output_tokens=0), "gpt-4o") == 1
    """)


GOOD = litellm("claude-test-unloaded")


@pytest.mark.parametrize(
    ("document", "name", "cause"),
    [
        (b"<html>Bad gateway</html>", None, "not JSON"),
        (b"[" * 100_000, None, "not JSON"),
        (b"\xff\xfe\x00", None, "not JSON"),
        ([], None, "must be an object, not list"),
        ({}, None, "not LiteLLM's table"),
        ({"error": {"message": "Loading model"}}, None, "a server's error"),
        ("https://models.dev/api.json", None, "fetches nothing"),
        ({"data": [{"id": "gpt-4o", "object": "model"}]}, None, "gives no windows"),
        (
            GOOD | litellm("b", max_input_tokens="many"),
            None,
            r"b\.max_input_tokens must be a whole",
        ),
        (GOOD | litellm("b", max_input_tokens=-1), None, "whole number of tokens, not -1"),
        (GOOD | litellm("b", input_cost_per_token=float("nan")), None, "a price in dollars"),
        (GOOD | litellm("b", output_cost_per_token=-1e-6), None, "a price in dollars"),
        (GOOD | litellm("b" * 600), None, "512 bytes"),
        (GOOD | {"b": 3}, None, "b must be an object"),
        (GOOD, "one", "leave out `name`"),
        (PROPS, None, "needs `name`"),
        (PROPS, " ", "1 to 512 bytes"),
        ({**PROPS, "default_generation_settings": {"n_ctx": 0}}, "a", "gives no window"),
        ({**PROPS, "chat_template": "{% for %}"}, "claude-test-unloaded", "not valid Jinja"),
        ({"model_info": {}}, "a", "context length"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_document_names_its_fault_and_changes_nothing(document, name, cause):
    with pytest.raises(models.ModelDocumentError, match=cause):
        models.load(document, name=name)
    with pytest.raises(UnknownModelError):
        models.get("claude-test-unloaded")


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@pytest.mark.parametrize("document", [litellm(), MODELS_DEV, OPENROUTER, VLLM, PROPS, OLLAMA])
def test_no_mutation_raises_anything_else(document):
    odd = [
        None,
        True,
        -1,
        0,
        1.5,
        10**400,
        1e308,
        float("inf"),
        "",
        "1e999999999",
        "\ud800",
        [],
        [[]],
        {},
    ]
    rng, outcomes = random.Random(0), set()
    name = "test-mutant" if document in (PROPS, OLLAMA) else None
    for _ in range(300):
        mutant = json.loads(json.dumps(document).replace("est-", "est-mutant-"))
        for container, key in rng.sample(list(places(mutant)), 2):
            container[key] = copy.deepcopy(rng.choice(odd))
        try:
            outcomes.add(bool(models.load(mutant, name=name)))
        except models.ModelDocumentError:
            outcomes.add(False)
    assert outcomes == {True, False}


def test_other_threads_never_see_half_of_a_row():
    def load(size):
        models.load(litellm("claude-test-busy", max_input_tokens=size, max_output_tokens=size // 2))

    load(100_000)
    loader = threading.Thread(target=lambda: [load(100_000 + 2 * n) for n in range(500)])
    loader.start()
    while loader.is_alive():
        model = models.get("claude-test-busy")
        assert model.context_window == 2 * model.max_output_tokens
        assert tokguard.check(ASK, model="claude-test-busy")
    assert models.get("claude-test-busy").context_window == 100_998
