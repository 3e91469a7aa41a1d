import pytest
from provider_server import Provider, serving


@pytest.fixture(scope="session")
def running_provider():
    provider = Provider()
    with serving(provider) as provider.url:
        yield provider


@pytest.fixture
def provider(running_provider):
    yield running_provider
    running_provider.reset()
