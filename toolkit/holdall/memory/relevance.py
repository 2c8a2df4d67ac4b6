"""Ranking the blocks of memory by how much they bear on a message, with BM25."""

import heapq
import math
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache

from holdall.memory.blocks import Block
from holdall.memory.documents import Document
from holdall.memory.stamps import without_stamp
from holdall.terms import search_terms, terms

_SATURATION = 1.2
_LENGTH_EFFECT = 0.5
_NEIGHBOUR_SHARE = 0.2
"""Facts next to each other were often learnt together, so a good match lends them this much of its score."""
_LEAST_SHARE_OF_BEST = 0.25
_MOST_RANKED = 300
_MOST_POSTINGS = 30_000
"""The rarest terms are looked up first, until this many matches have been counted. That bounds a turn's time."""
_LONGEST_MESSAGE = 2_000
"""In a long paste, only the characters at each end are the user's question."""


class Index:
    def __init__(self, blocks: Mapping[Document, list[Block]]) -> None:
        self._places: list[tuple[Document, int]] = []
        self._postings: defaultdict[str, list[int]] = defaultdict(list)
        lengths = []
        for document, its_blocks in blocks.items():
            for number, block in enumerate(its_blocks):
                found = _terms_of(block.text) | _terms_of(block.heading)
                for term in found:
                    self._postings[term].append(len(self._places))
                self._places.append((document, number))
                lengths.append(len(found))
        average = max(sum(lengths), 1) / max(len(lengths), 1)
        # A fact is short, so a term counts once, however often it occurs.
        self._weights = [1 / (1 + _SATURATION * (1 - _LENGTH_EFFECT + _LENGTH_EFFECT * n / average)) for n in lengths]

    def rank(self, message: str) -> list[tuple[Document, int]]:
        """The document and number of each block that matches well, the best first."""
        best = heapq.nlargest(_MOST_RANKED, self._scores(message).items(), key=lambda pair: (pair[1], pair[0]))
        scores: defaultdict[int, float] = defaultdict(float)
        for place, score in best:
            scores[place] += score
            for neighbour in (place - 1, place + 1):
                if 0 <= neighbour < len(self._places):
                    scores[neighbour] += _NEIGHBOUR_SHARE * score
        least = _LEAST_SHARE_OF_BEST * max(scores.values(), default=0)
        ranked = sorted(scores, key=scores.__getitem__, reverse=True)
        return [self._places[place] for place in ranked if scores[place] >= least]

    def _scores(self, message: str) -> dict[int, float]:
        if len(message) > _LONGEST_MESSAGE:
            half = _LONGEST_MESSAGE // 2
            message = f"{message[:half]} {message[-half:]}"
        postings = [self._postings[term] for term in search_terms(message) if term in self._postings]
        rarities: defaultdict[int, float] = defaultdict(float)
        counted = 0
        for places in sorted(postings, key=len):
            if counted > _MOST_POSTINGS:
                break
            counted += len(places)
            rarity = math.log(1 + (len(self._places) - len(places) + 0.5) / (len(places) + 0.5))
            for place in places:
                rarities[place] += rarity
        return {place: rarity * self._weights[place] for place, rarity in rarities.items()}


@lru_cache(maxsize=32_768)
def _terms_of(text: str) -> frozenset[str]:
    """Kept, so that the index is quickly made again after one fact has changed."""
    return frozenset(terms(without_stamp(text)).split())
