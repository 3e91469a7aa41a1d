import asyncio
import time
from types import SimpleNamespace

import pytest
from budget_rig import Rig
from redis_server import RedisCluster, RedisServer
from tokguard._budget import memory, periods
from tokguard.redis import RedisStore


@pytest.fixture(scope="session")
def shared_server():
    with RedisServer() as server:
        yield server


@pytest.fixture(scope="session")
def shared_cluster():
    with RedisCluster() as cluster:
        yield cluster


@pytest.fixture
def server(shared_server):
    """An empty server. A test that stops it must start it again."""
    shared_server.client().flushall()
    return shared_server


@pytest.fixture
def cluster(shared_cluster):
    for node in shared_cluster.nodes:
        node.client().flushall()
    return shared_cluster


@pytest.fixture(params=["blocking", "async"])
def loop(request):
    if request.param == "blocking":
        yield None
    else:
        loop = asyncio.new_event_loop()
        yield loop
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()


@pytest.fixture(params=["memory", "server", "cluster"])
def rig(request, loop, monkeypatch):
    if request.param == "memory":
        rig = Rig(None, [], loop)
    else:
        place = request.getfixturevalue(request.param)
        rig = Rig(RedisStore(place.url, timeout=30), getattr(place, "nodes", [place]), loop)
    clock = SimpleNamespace(
        monotonic_ns=lambda: time.monotonic_ns() + rig.skipped, time=lambda: rig.wall_time
    )
    monkeypatch.setattr(memory, "time", clock)
    monkeypatch.setattr(periods, "time", clock)
    return rig
