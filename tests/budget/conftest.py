import pytest
from redis_server import RedisCluster, RedisServer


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
