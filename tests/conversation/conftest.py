import pytest
from chat_shapes import SHAPES


@pytest.fixture(params=SHAPES, ids=lambda shape: shape.api)
def shape(request):
    return request.param
