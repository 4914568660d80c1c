"""The tasks' texts as numbers, for a policy that learns several tasks."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import Episode
from groundtrip.errors import GroundtripError


def texts_of(*kinds: Sequence[Episode]) -> tuple[str, ...]:
    """Every task's text. There are none where each kind of episode has only one, since then nothing is to choose."""
    by_kind = [{_words(episode.task): episode.task for episode in episodes if episode.task} for episodes in kinds]
    if all(len(texts) < 2 for texts in by_kind):
        return ()
    return tuple({words: text for texts in by_kind for words, text in texts.items()}.values())


def vocabulary(texts: Sequence[str]) -> list[str]:
    """The words, and pairs of neighboring words, that tell these texts apart."""
    terms = [_terms(text) for text in texts]
    return sorted(set.union(*terms) - set.intersection(*terms)) if terms else []


def encoded(texts: Sequence[str], text: str | None) -> Array:
    """Which of the vocabulary is in `text`. With none given, the first task is meant."""
    if not texts:
        return np.zeros(0)
    return np.isin(vocabulary(texts), list(_terms(text or texts[0]))).astype(float)


def check_learned(texts: Sequence[str], text: str) -> None:
    if texts and _words(text) not in map(_words, texts):
        known = ", ".join(repr(one) for one in texts[:10])
        raise GroundtripError(f"The policy never learned the task {text!r:.200}. Give it one of {known}.")


def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", text.casefold()))


def _terms(text: str) -> set[str]:
    words = _words(text)
    return {*words, *map(" ".join, pairwise(words))}
