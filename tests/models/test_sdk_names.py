"""Every text model that the providers' own SDKs name is in the table.

After an SDK's upgrade a failure here means that the table is due: see docs/models.md.
"""

from typing import get_args, get_type_hints

import pytest
from anthropic.types import Model as AnthropicModel
from google.genai._gaos.types.interactions.model import Model as GoogleModel
from openai.types import AllModels, ChatModel, EmbeddingModel, ResponsesModel
from openai.types.completion_create_params import CompletionCreateParamsBase
from tokguard import UnknownModelError, models

COMPLETION_MODEL = get_type_hints(CompletionCreateParamsBase)["model"]
MUSIC = "lyria-"


def literals(annotation):
    if isinstance(annotation, str):
        return [annotation]
    return [name for member in get_args(annotation) for name in literals(member)]


def has_a_limit(name):
    try:
        model = models.get(name)
    except UnknownModelError:
        return False
    return bool(model.context_window or model.max_input_tokens)


@pytest.mark.parametrize(
    "annotation",
    [
        pytest.param(AnthropicModel, id="anthropic"),
        pytest.param(GoogleModel, id="google"),
        pytest.param(AllModels, id="openai"),
        pytest.param(ChatModel, id="chat"),
        pytest.param(ResponsesModel, id="responses"),
        pytest.param(EmbeddingModel, id="embeddings"),
        pytest.param(COMPLETION_MODEL, id="completions"),
    ],
)
def test_each_text_model_resolves(annotation):
    names = [name for name in literals(annotation) if not name.startswith(MUSIC)]
    assert len(names) >= 3
    assert [name for name in names if not has_a_limit(name)] == []
