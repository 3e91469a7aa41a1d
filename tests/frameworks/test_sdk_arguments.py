"""The arguments of a provider's SDK count as the body that the SDK makes of them."""

import dataclasses
import enum
import io
import os
import tempfile
from typing import Annotated, Any, Literal

import anthropic
import mcp.types
import openai
import pydantic
import pytest
import tokguard
from document_files import pdf
from google import genai
from google.genai import types
from media_files import image as png
from PIL import Image
from provider_server import serving
from starlette.requests import Request
from starlette.responses import JSONResponse

HELLO = [{"role": "user", "content": "Hello"}]
PICTURE = png(900, 700)


class Unit(enum.Enum):
    GRAM = "gram"
    LITRE = "litre"


class Ingredient(pydantic.BaseModel):
    """One thing to buy."""

    name: str = pydantic.Field(description="As a shop would label it.", max_length=40)
    unit: Unit
    note: str | None = None


class Recipe(pydantic.BaseModel):
    title: str
    ingredients: list[Ingredient]


@dataclasses.dataclass
class Step:
    text: str
    minutes: int


def weather(city: str, days: int = 1) -> str:
    """Forecast the weather.

    Args:
        city: Where.
        days: How far ahead.
    """


class Recorder:
    """Keeps each body and refuses it, so that no SDK has a reply to parse."""

    async def __call__(self, scope, receive, send):
        self.body = await Request(scope, receive).body()
        await JSONResponse({"error": {"message": "seen"}}, 400)(scope, receive, send)

    def assert_counts_as_sent(self, call, **arguments):
        found = tokguard.estimate(arguments)
        self.body = None
        refusals = (openai.BadRequestError, anthropic.BadRequestError, genai.errors.ClientError)
        with pytest.raises(refusals):
            call(**arguments)
        sent = tokguard.estimate(self.body, model=arguments["model"])
        assert (found.tokens, found.upper) == (sent.tokens, sent.upper)
        assert len(found.unknown) == len(sent.unknown)


@pytest.fixture(scope="module")
def server():
    recorder = Recorder()
    with serving(recorder) as url:
        recorder.openai = openai.OpenAI(base_url=url, api_key="none")
        recorder.anthropic = anthropic.Anthropic(base_url=url, api_key="none")
        recorder.google = genai.Client(api_key="none", http_options={"base_url": url})
        yield recorder


def gemini(server, **arguments):
    call = server.google.models.generate_content
    server.assert_counts_as_sent(call, model="gemini-2.5-flash", **{"contents": "Hi", **arguments})


def claude(server, call, **arguments):
    arguments = {"model": "claude-sonnet-4-5", "max_tokens": 99, "messages": HELLO, **arguments}
    server.assert_counts_as_sent(call, **arguments)


def with_file(data, kind="image", media_type="image/png"):
    source = {"type": "base64", "media_type": media_type, "data": data}
    return [{"role": "user", "content": [{"type": kind, "source": source}]}]


def test_a_path_or_an_open_file_as_media(server, tmp_path):
    (path := tmp_path / "a.png").write_bytes(PICTURE)
    (document := tmp_path / "a.pdf").write_bytes(pdf("One", "Two"))
    create = server.anthropic.messages.create
    claude(server, create, messages=with_file(document, "document", "application/pdf"))
    (offset := io.BytesIO(b"skip" + PICTURE)).seek(4)
    with path.open("rb") as opened:
        for data in (path, opened, offset):
            claude(server, create, messages=with_file(data))


def test_a_temporary_file_is_left_where_it_was():
    with tempfile.NamedTemporaryFile() as file:
        file.write(PICTURE)
        file.seek(0)
        assert tokguard.estimate(with_file(file)) == tokguard.estimate(with_file(PICTURE))
        assert file.tell() == 0


def test_a_file_that_cannot_be_counted_is_refused_unread(tmp_path):
    reading, writing = os.pipe()
    os.write(writing, b"picture")
    os.close(writing)
    (closed := io.BytesIO()).close()
    with open(reading, "rb") as pipe:
        for data in (pipe, closed, tmp_path / "missing.png", tmp_path):
            with pytest.raises(tokguard.InvalidRequestError, match=r"file|stream"):
                tokguard.estimate(with_file(data))
        assert pipe.read() == b"picture"
    with (tmp_path / "huge").open("wb") as huge:
        huge.truncate(300 << 20)
    with pytest.raises(tokguard.RequestTooLargeError):
        tokguard.estimate(with_file(tmp_path / "huge"))


@pytest.mark.parametrize("size", [(100, 80), (1920, 1080)])
def test_a_pil_image_as_media(server, size):
    image = Image.new("RGB", size, "teal")
    gemini(server, contents=image)
    gemini(server, contents=["What is this?", image, "Be brief."])
    gemini(server, contents=[["What is this?", image]])


@pytest.mark.parametrize(
    "schema", [Recipe, list[Recipe], Unit, Step, list[str], int, Literal["a", "b"], Recipe | Step]
)
def test_a_type_as_geminis_schema(server, schema):
    config = {"response_mime_type": "application/json", "response_schema": schema}
    gemini(server, config=config)
    gemini(server, config=types.GenerateContentConfig(**config))


def test_a_function_as_geminis_tool(server):
    schema = {"type": "object", "properties": {"query": {"type": "string"}}}
    search = mcp.types.Tool(name="search", description="Search the web.", inputSchema=schema)
    for tools in ([weather], [weather, search, types.Tool(google_search={})]):
        config = {"tools": tools, "system_instruction": ["Be brief.", "Be kind."]}
        gemini(server, config=config)
        gemini(
            server, config=types.GenerateContentConfig(**config, http_options={"timeout": 60_000})
        )


def test_openais_helpers(server):
    tools = [openai.pydantic_function_tool(Recipe)]
    common = {"model": "gpt-4o", "tools": tools, "timeout": openai.Timeout(60)}
    chat, responses = server.openai.chat.completions.parse, server.openai.responses.parse
    server.assert_counts_as_sent(chat, messages=HELLO, response_format=Recipe, **common)
    server.assert_counts_as_sent(responses, input="Hello", text_format=Recipe, **common)


@pytest.mark.parametrize("schema", [Recipe, list[Recipe], Step])
def test_a_type_as_claudes_schema(server, schema):
    claude(server, server.anthropic.messages.parse, output_format=schema)


def test_anthropics_tool_helpers(server):
    def run(**arguments):
        server.anthropic.beta.messages.tool_runner(**arguments).until_done()

    claude(server, run, tools=[anthropic.beta_tool(weather)])


def test_a_function_counts_where_no_sdk_says_how():
    declared = {"name": "weather", "description": weather.__doc__}
    declared["parameters"] = pydantic.TypeAdapter(weather).json_schema()
    found, expected = (
        tokguard.estimate({"model": "gpt-4o", "messages": HELLO, "tools": [tool]}).tokens
        for tool in (weather, declared)
    )
    assert found == pytest.approx(expected, abs=4)


class Opaque(pydantic.BaseModel, arbitrary_types_allowed=True):
    file: io.BytesIO


class Untyped(pydantic.BaseModel):
    value: Any


def takes_a_file(file: io.BytesIO): ...


def names_no_type(value: "Missing"): ...  # noqa: F821


@pytest.mark.parametrize(
    "body",
    [
        {"messages": HELLO, "response_format": Opaque},
        {"input": "Hello", "text_format": Opaque},
        {"messages": HELLO, "output_format": Untyped},
        {"messages": HELLO, "tools": [names_no_type]},
        {"contents": "Hello", "config": {"response_schema": Opaque}},
        {"contents": "Hello", "config": {"tools": [takes_a_file]}},
    ],
)
def test_a_type_or_a_function_with_no_schema_is_an_invalid_request(body):
    with pytest.raises(tokguard.InvalidRequestError, match="no JSON schema"):
        tokguard.estimate(body, model="gpt-4o")


def test_a_type_that_cannot_be_hashed_counts():
    plain, annotated = (
        tokguard.estimate({"messages": HELLO, "output_format": cls}, model="claude-sonnet-4-5")
        for cls in (list[Recipe], Annotated[list[Recipe], ["a note"]])
    )
    assert annotated.tokens == plain.tokens


def test_trimming_hands_such_arguments_back():
    image, config = Image.new("RGB", (9, 9)), types.GenerateContentConfig(tools=[weather])
    turn = [types.ModelContent("word " * 200), types.UserContent("And?")]
    request = {
        "model": "gemini-2.5-flash",
        "contents": [["See", image], *turn * 9],
        "config": config,
    }
    fitted = tokguard.fit(request, window=1200, reserve=0)
    assert len(fitted["contents"]) < 19
    assert fitted["config"] is config
    assert fitted["contents"][0][1] is image


def test_a_file_has_no_compact_json(tmp_path):
    for file in (io.BytesIO(PICTURE), tmp_path / "missing.png"):
        with pytest.raises(TypeError):
            tokguard.wire.compact_json(file)
