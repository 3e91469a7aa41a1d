"""Each response on a provider's WebSocket is admitted and charged, under uvicorn."""

import json
from contextlib import contextmanager

import openai
import pytest
from provider_replies import RESPONSES, Answer, request
from provider_server import PATIENCE, serving
from redis_server import wait_until
from starlette.websockets import WebSocket
from tokguard import Budget, Guard
from tokguard.asgi import GuardMiddleware
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

LIVE = "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"
REALTIME = [
    {"type": "response.created", "response": {"id": "r1", "status": "in_progress"}},
    {"type": "response.output_text.delta", "delta": "The train leaves at nine."},
    {
        "type": "response.done",
        "response": {"id": "r1", "usage": {"input_tokens": 100, "output_tokens": 400}},
    },
]


class Session:
    """A guarded provider that answers each of the client's messages with `events`."""

    def __init__(self, events, budget, **options):
        self.events, self.budget, self.received, self.decisions = events, budget, [], []
        options |= {"guard": Guard(budget=budget), "on_decision": self.decisions.append}
        self.app = GuardMiddleware(self._provider, **options)

    async def _provider(self, scope, receive, send):
        socket = WebSocket(scope, receive, send)
        await socket.accept()
        async for message in socket.iter_json():
            self.received.append(message)
            for event in self.events:
                await socket.send_json(event)

    @contextmanager
    def connect(self, path):
        with serving(self.app) as url, connect(f"ws{url[4:]}{path}", proxy=None) as socket:
            self._socket = socket
            yield self

    def ask(self, message, replies):
        self._socket.send(json.dumps(message))
        return [json.loads(self._socket.recv(PATIENCE)) for _ in range(replies)]

    def used(self):
        return self.budget.status("default").used


def test_the_realtime_sdk_is_charged_each_response_and_refused_when_the_account_is_spent(
    monkeypatch,
):
    monkeypatch.setenv("no_proxy", "*")
    session = Session(REALTIME, Budget(900, per=None))
    with serving(session.app) as url:
        client = openai.OpenAI(api_key="k", websocket_base_url=f"ws{url[4:]}/v1")
        with client.realtime.connect(model="gpt-realtime") as connection:
            for spent in (500, 1000):
                connection.response.create()
                assert [connection.recv().type for _ in REALTIME] == [e["type"] for e in REALTIME]
                assert session.used() == spent
            connection.response.create()
            assert connection.recv().error.code == "ai_budget_exceeded"
        with pytest.raises(InvalidStatus, match="403"):
            client.realtime.connect(model="gpt-realtime").enter()
    assert len(session.received) == 2
    assert [each.admitted for each in session.decisions] == [True, True, False, False]


def test_a_response_that_the_provider_begins_by_itself_ends_a_spent_session():
    with Session(REALTIME, Budget(400, per=None)).connect(
        "/v1/realtime?model=gpt-realtime"
    ) as session:
        speech = {"type": "input_audio_buffer.append", "audio": "AAAA"}
        assert session.ask(speech, 3) == REALTIME
        assert session.ask(speech, 1)[0]["error"]["code"] == "ai_budget_exceeded"
        with pytest.raises(ConnectionClosedError, match="1008"):
            session.ask(speech, 1)
    assert session.used() == 500


def test_two_sessions_can_speak_at_once_under_a_small_quota():
    session = Session(REALTIME[:2], Budget(0.10, unit="usd", per=None))
    with serving(session.app) as url:
        url = f"ws{url[4:]}/v1/realtime?model=gpt-realtime"
        with connect(url, proxy=None) as first, connect(url, proxy=None) as second:
            for socket in (first, second):
                socket.send(json.dumps({"type": "response.create"}))
                assert json.loads(socket.recv(PATIENCE)) == REALTIME[0]


def test_a_transcript_that_is_billed_during_a_response_needs_no_second_slot():
    usage = {"type": "tokens", "input_tokens": 70, "output_tokens": 7}
    bill = {"type": "conversation.item.input_audio_transcription.completed", "usage": usage}
    events, tokens = [REALTIME[0], bill, *REALTIME[1:]], Budget(10_000)
    session = Session(events, [Budget(1, unit="concurrent"), tokens])
    with session.connect("/v1/realtime?model=gpt-realtime"):
        assert session.ask({"type": "response.create"}, len(events)) == events
        assert tokens.status("default").used == 577


def test_a_responses_request_is_held_for_and_capped_as_over_http():
    events, budget = Answer(RESPONSES).events(), Budget(0.01, unit="usd", per=None)
    with Session(events, budget).connect("/v1/responses") as session:
        create = {"type": "response.create"}
        assert session.ask(create | request(RESPONSES, cap=None), len(events)) == events
        assert session.ask(create | request(RESPONSES, cap=5000), 1)[0]["status"] == 429
    [received] = session.received
    assert 0 < received["max_output_tokens"] < 1000
    assert float(session.used()) == (12 * 2.5 + 30 * 10) / 1e6


def test_a_turn_of_geminis_live_api_is_charged():
    turn = {"serverContent": {"modelTurn": {"parts": [{"text": "Hello"}]}}}
    usage = {"promptTokenCount": 100, "responseTokenCount": 400, "totalTokenCount": 500}
    events = [turn, {"serverContent": {"turnComplete": True}, "usageMetadata": usage}]
    with Session(events, Budget(900, per=None)).connect(LIVE) as session:
        session.ask({"setup": {"model": "models/gemini-2.5-flash"}}, 2)
        assert session.used() == 500
    assert session.decisions[0].model == "models/gemini-2.5-flash"


def test_a_response_that_is_cut_short_is_not_free_and_frees_its_slot():
    slots = Budget(1, unit="concurrent")
    session = Session(REALTIME[:2], [slots, Budget(900, per=None)])
    with session.connect("/v1/realtime?model=gpt-realtime"):
        session.ask({"type": "response.create"}, 2)
        assert slots.status("default").used == 1
    wait_until(lambda: session.decisions, "the response is settled")
    assert session.decisions[0].usage.output_tokens > 0
    assert slots.status("default").used == 0


@pytest.mark.parametrize(
    ("path", "opens"), [("/v1/realtime/translations", False), ("/realtime", True), ("/chat", True)]
)
def test_a_quota_closes_a_socket_that_cannot_be_metered_and_no_other(path, opens):
    session = Session([{"hello": 1}], Budget(900, per=None))
    if opens:
        with session.connect(path):
            assert session.ask({"type": "response.create"}, 1) == [{"hello": 1}]
    else:
        with pytest.raises(InvalidStatus, match="403"), session.connect(path):
            pass
    assert len(session.decisions) == (not opens)
