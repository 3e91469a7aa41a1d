"""examples/gateway, started by its one command."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx2
import openai
import pytest
from provider_replies import Answer, request
from provider_server import PATIENCE
from redis_server import HOST, RedisServer, free_port, wait_until
from tokguard import read_usage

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


def remaining(client):
    return client.get(str(client.base_url.join("/budget")), cast_to=object)["remaining"]


def test_each_key_spends_its_own_budget_on_the_stand_in(capfd):
    with gateway() as connect:
        trial, team, bills = connect("sk-trial"), connect("sk-team"), []
        with pytest.raises(openai.RateLimitError, match="of 200 remain"):
            for _ in range(20):
                bills.append(trial.chat.completions.create(**request(cap=50)).usage.total_tokens)
        assert len(bills) >= 3
        assert remaining(trial) == 200 - sum(bills)

        options = {"stream": True, "stream_options": {"include_usage": True}}
        events = list(team.chat.completions.create(**request(), **options))
        left = 100_000 - read_usage(events).total_tokens
        wait_until(lambda: remaining(team) == left, "the stream is settled")

        with pytest.raises(openai.AuthenticationError):
            connect("sk-other").chat.completions.create(**request())
    assert "trial 429" in capfd.readouterr().err


def test_it_forwards_to_a_provider_and_keeps_budgets_in_redis(provider):
    with RedisServer() as redis:
        with gateway("--upstream", provider.url + "/v1", "--redis", redis.url) as connect:
            reply = connect("sk-team").chat.completions.create(**request())
            assert remaining(connect("sk-team")) == 100_000 - 42
        assert redis.client().dbsize() > 0
    assert reply.choices[0].message.content == Answer().text
    assert provider.seen[0].headers["authorization"] == "Bearer sk-up"
