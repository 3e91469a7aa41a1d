"""The characters formula: a quarter of the code points, 4 for a message and 85 for an image."""

from ._core import estimate_prompt_tokens

__all__ = ["estimate_prompt_tokens"]
