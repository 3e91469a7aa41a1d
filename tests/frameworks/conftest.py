import pytest
from provider_server import serving


@pytest.fixture(scope="module")
def server(request):
    """The test module's own `Provider`, on loopback."""
    provider = request.module.Provider()
    with serving(provider) as provider.url:
        yield provider


@pytest.fixture
def provider(server):
    server.reset()
    return server
