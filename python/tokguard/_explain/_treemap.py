"""Divides a rectangle so that each piece's area shows a size, keeping the pieces near square."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float


def divide(box: Box, sizes: Sequence[int]) -> Iterator[Box]:
    """A box for each of `sizes`, which are positive and come largest first.

    Pieces are laid in a strip along the shorter side for as long as that makes them squarer. This
    is the squarified treemap of Bruls, Huizing and van Wijk.
    """
    start, remaining = 0, sum(sizes)
    while start < len(sizes):
        shape = max(box.width, box.height) / min(box.width, box.height) / remaining
        end, strip = start + 1, sizes[start]
        worst = _worst_ratio(sizes[start], sizes[start], strip, shape)
        while end < len(sizes):
            wider = _worst_ratio(sizes[start], sizes[end], strip + sizes[end], shape)
            if wider > worst:
                break
            worst, strip, end = wider, strip + sizes[end], end + 1
        is_wide, left = box.width >= box.height, strip
        taken, box = _split(box, strip / remaining, upright=is_wide)
        for size in sizes[start:end]:
            piece, taken = _split(taken, size / left, upright=not is_wide)
            left -= size
            yield piece
        start, remaining = end, remaining - strip


def _worst_ratio(largest: int, smallest: int, strip: int, shape: float) -> float:
    """Of a long side to a short one, among the pieces of a strip."""
    square = strip * strip * shape
    return max(largest / square, square / smallest)


def _split(box: Box, share: float, *, upright: bool) -> tuple[Box, Box]:
    """`share` of a box, and the rest, on the two sides of an upright or a level line."""
    left, top, width, height = box
    if upright:
        cut = width * share
        return Box(left, top, cut, height), Box(left + cut, top, width - cut, height)
    cut = height * share
    return Box(left, top, width, cut), Box(left, top + cut, width, height - cut)
