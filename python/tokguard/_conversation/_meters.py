"""The meter for a draft, for the conversation's own model or for another."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from .. import _core
from .._core import Checkpoint
from .._errors import InvalidRequestError
from .._meter import Meter
from ..models import get as get_model
from ._checkpoints import Checkpoints
from ._tree import Node, Setup


class Draft(NamedTuple):
    message: str | Node
    """The empty string if there is no draft."""
    parent: Hashable | None
    api: str


class _Size(NamedTuple):
    tokens: int
    margin: int
    reported: int
    """How many of the tokens a provider reported."""
    is_exact: bool


class _Sizes(NamedTuple):
    history: _Size
    prompt: _Size
    checkpoint: Checkpoint


class Meters:
    def __init__(self, nodes: Mapping[Hashable, Node], setup: Setup, method: str) -> None:
        self._nodes, self._setup = nodes, setup
        self._billed_model, self._method = setup.model, method
        self._checkpoints: dict[tuple[str, str, str], Checkpoints] = {}
        self._generation = _core.models_generation()

    def checkpoints(self, name: str, api: str, method: str | None = None) -> Checkpoints:
        # A registration or a load may have given a name another family or tokenizer.
        if (generation := _core.models_generation()) != self._generation:
            self._checkpoints, self._generation = {}, generation
        key, known = (name, api, method or self._method), self._checkpoints
        if (found := known.get(key)) is None:
            get_model(name)  # raises for an unknown model
            found = known[key] = Checkpoints(self._nodes, self._setup, *key)
        return found

    def forget(self, ids: Iterable[Hashable]) -> None:
        for id in ids:
            for checkpoints in self._checkpoints.values():
                checkpoints.forget(id)

    def meter(self, name: str, draft: Draft) -> Meter:
        history, prompt, checkpoint = self._sizes(name, draft, self._method)
        breakdown = None
        if _core.renders(name, draft.api, self._method):
            history = self._rendered_history(name, draft) or history
            prompt = history
            if draft.message:
                prompt, breakdown = self._rendered(name, draft)
        verdict = checkpoint.headroom(name, *prompt[:3])
        if verdict and verdict[1] and self._method == "auto":  # as `check` does near the limit
            verdict = checkpoint.headroom(name, *self._sizes(name, draft, "exact").prompt[:3])
        model, history_tokens = get_model(name), min(history.tokens, prompt.tokens)
        return Meter(
            prompt_tokens=prompt.tokens,
            history_tokens=history_tokens,
            draft_tokens=prompt.tokens - history_tokens,
            history_exact=history.is_exact,
            context_window=model.context_window or model.max_input_tokens,
            max_output_tokens=model.max_output_tokens,
            tokenizer=model.family,
            model=name,
            max_input_tokens=model.max_input_tokens,
            breakdown=breakdown or checkpoint.breakdown(prompt.tokens),
            headroom=verdict[0] if verdict else None,
        )

    def _rendered(self, name: str, draft: Draft) -> tuple[_Size, dict[str, int]]:
        """The size and breakdown that the model's chat template gives. They need no bill."""
        request = self.checkpoints(name, draft.api).request(draft.parent, draft.message)
        found = _core.estimate(request, model=name, api=draft.api, method=self._method)
        margin = found.upper - found.tokens
        return _Size(found.tokens, margin, 0, margin == 0), dict(found.breakdown)

    def _rendered_history(self, name: str, draft: Draft) -> _Size | None:
        """The history's size without the draft. `None` if the template refuses that history,
        as many do before the user's first message."""
        if draft.parent is None and not self._setup.given:
            return None
        try:
            return self._rendered(name, draft._replace(message=""))[0]
        except InvalidRequestError:
            return None

    def _sizes(self, name: str, draft: Draft, method: str) -> _Sizes:
        before, after = self._around(name, draft, method)
        is_billed = before.billed(False) is not None
        # The reasoning of a turn that is over no longer counts. With no bill and no draft, no turn
        # is taken to be over, so that the figure equals `estimate` for the messages as they are.
        turn_is_over = after.began_turn if draft.message else is_billed and before.awaits_user
        own: tuple[Checkpoint | None, ...] = (None, None)
        if is_billed and name != self._billed_model:
            own = self._around(self._billed_model, draft, self._method)

        history = self._size(name, before, own[0], turn_is_over)
        if draft.parent is None and not self._setup.given:
            history = _Size(0, 0, 0, True)
        prompt = self._size(name, after, own[1], False) if draft.message else history
        return _Sizes(history, prompt, after)

    def _around(self, name: str, draft: Draft, method: str) -> tuple[Checkpoint, Checkpoint]:
        """The checkpoints before the draft and after it."""
        checkpoints = self.checkpoints(name, draft.api, method)
        before = checkpoints.at(draft.parent)
        if isinstance(draft.message, Node):
            return before, checkpoints.after(draft.message)
        if not draft.message:
            return before, before
        return before, checkpoints.after_text(draft.message, draft.parent)

    def _size(self, name: str, at: Checkpoint, own: Checkpoint | None, turn_is_over: bool) -> _Size:
        """The size at a checkpoint. If `name` is not the model that was billed, `own` is the
        billed model's checkpoint at the same message."""
        estimated = _Size(*at.estimated(turn_is_over))
        if (figures := (own or at).billed(turn_is_over)) is None:
            return estimated
        billed = _Size(*figures)
        if own is None or get_model(name).family == get_model(self._billed_model).family:
            return billed
        expected = own.estimated(turn_is_over)[0]
        if billed.tokens < expected:
            return estimated._replace(tokens=estimated.tokens * billed.tokens // expected)
        # The excess may be content that the messages do not show, so it is not scaled.
        return estimated._replace(tokens=estimated.tokens + billed.tokens - expected)
