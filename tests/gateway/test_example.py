"""examples/gateway, started by its one command."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

import httpx2
import openai
import pytest
from provider_replies import Answer, request
from provider_server import PATIENCE
from redis_server import HOST, RedisServer, free_port, wait_until
from tokguard import cost, read_usage

PROGRAM = Path(__file__).parents[2] / "examples/gateway/gateway.py"


@contextmanager
def gateway(*options):
    """Gives a function from a key to an SDK client."""
    port, environment = free_port(), os.environ | {"UPSTREAM_API_KEY": "sk-up", "no_proxy": "*"}
    command = [sys.executable, PROGRAM, "--port", str(port), *options]

    def listening():
        assert process.poll() is None, "the gateway exited"
        with socket.socket() as probe:
            return probe.connect_ex((HOST, port)) == 0

    def client(key):
        http = httpx2.Client(timeout=PATIENCE, trust_env=False)
        url = f"http://{HOST}:{port}/v1"
        return openai.OpenAI(base_url=url, api_key=key, max_retries=0, http_client=http)

    with subprocess.Popen(command, env=environment) as process:
        try:
            wait_until(listening, "the gateway listens")
            yield client
        finally:
            process.kill()


def used(client):
    status = client.get(str(client.base_url.join("/budget")), cast_to=object)
    return {name: Decimal(str(each["used"])) for name, each in status.items()}


def test_the_policy_is_short():
    assert len(PROGRAM.with_name("policy.py").read_text().splitlines()) < 40


def test_each_key_spends_its_own_budgets_on_the_stand_in(capfd):
    with gateway() as connect:
        trial, team, bills = connect("sk-trial"), connect("sk-team"), []
        with pytest.raises(openai.RateLimitError, match="0 of 5 remain"):
            for _ in range(20):
                bills.append(read_usage(trial.chat.completions.create(**request(cap=50))))
        assert len(bills) == 5
        sent, made = sum(b.input_tokens for b in bills), sum(b.output_tokens for b in bills)
        dollars = sum(cost(bill, "gpt-4o") for bill in bills)
        assert used(trial) == {
            "key-requests": 5,
            "key-input": sent,
            "key-output": made,
            "team-model-input": sent,
            "model-requests": 5,
            "team-month": dollars,
            "key-day": dollars,
        }

        assert all(
            each.usage is None for each in team.chat.completions.create(**request(), stream=True)
        )
        wait_until(lambda: used(team)["key-output"] == made / 5, "the stream is settled")
        assert used(team)["model-requests"] == 6

        with pytest.raises(openai.AuthenticationError):
            connect("sk-other").chat.completions.create(**request())
    log = capfd.readouterr().err.splitlines()
    assert any(" 200: " in line and line.endswith("; over key-day") for line in log)
    assert any(" 429: " in line and "; over key-requests" in line for line in log)


def test_it_forwards_to_a_provider_and_keeps_budgets_in_redis(provider):
    with RedisServer() as redis:
        with gateway("--upstream", provider.url + "/v1", "--redis", redis.url) as connect:
            reply = connect("sk-team").chat.completions.create(**request())
            assert used(connect("sk-team"))["team-month"] == cost(reply, "gpt-4o")
        assert redis.client().dbsize() > 0
    assert reply.choices[0].message.content == Answer().text
    assert provider.seen[0].headers["authorization"] == "Bearer sk-up"
