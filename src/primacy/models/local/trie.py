"""Answers as a tree of tokens, and the best-first search that finds the likeliest exactly.

A partial score only falls as tokens are added. So once a whole answer is scored, any node more than the tie
tolerance below it is out, and everything under that node with it.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

from primacy.models.base import TIE_TOLERANCE
from primacy.models.local.packing import Tokens

CLOSE = 1.0  # nats: a node this near the best open one will almost surely be opened too, so it goes in the same pass


class Trie:
    """Node 0 is the end of the prompt. Every other is a token, numbered after its parent."""

    def __init__(self, answers: Sequence[Tokens]) -> None:
        self.answers, self.parent, self.token = answers, [0], [0]
        self.children: list[dict[int, int]] = [{}]  # token -> node
        self.ends = [self._insert(answer) for answer in answers]
        self.is_end = frozenset(self.ends)
        self.inner = [node for node, children in enumerate(self.children) if node and children]

    def _insert(self, answer: Tokens) -> int:
        node = 0
        for token in answer:
            if token not in self.children[node]:
                self.children[node][token] = len(self.parent)
                self.parent.append(node)
                self.token.append(token)
                self.children.append({})
            node = self.children[node][token]
        return node


@lru_cache(maxsize=64)
def trie_of(answers: tuple[Tokens, ...]) -> Trie:
    return Trie(answers)


class Search:
    """One prompt's search. Opening a node means running its token, which scores its children."""

    def __init__(self, trie: Trie) -> None:
        self.trie = trie
        self._scores = {0: 0.0}
        self._frontier: set[int] = set()
        self._best = -math.inf
        self._broken = False
        self.tokens = -1  # opened so far, less the root, which is the prompt's

    def opened(self, node: int, logprobs: Sequence[float]) -> None:
        self._frontier.discard(node)
        self.tokens += 1
        for child, logprob in zip(self.trie.children[node].values(), logprobs, strict=True):
            score = self._scores[child] = self._scores[node] + logprob
            self._broken |= math.isnan(score)
            if child in self.trie.is_end:
                self._best = max(self._best, score)
            if self.trie.children[child]:
                self._frontier.add(child)

    def next_nodes(self, *, eager: bool) -> list[int]:
        """The nodes to open in the next pass, parents first; none once the winner and its ties are known.

        `eager` spends tokens to save passes, which pays when few prompts are left to share a pass.
        """
        alive = [node for node in self._frontier if self._scores[node] >= self._best - TIE_TOLERANCE]
        if self._broken or not alive:
            return []
        alive.sort(key=lambda node: (-self._scores[node], node))
        if self._best == -math.inf:
            alive = [node for node in alive if self._scores[node] >= self._scores[alive[0]] - CLOSE]
        if eager:
            return [node for start in alive for node in self._stretch(start)]
        return self._stretch(alive[0]) + alive[1:] if self._best == -math.inf else alive

    def _stretch(self, node: int) -> list[int]:
        """The node and those that follow it without a fork."""
        stretch = [node]
        while len(children := self.trie.children[stretch[-1]]) == 1:
            (child,) = children.values()
            if not self.trie.children[child]:
                break
            stretch.append(child)
        return stretch

    def partial(self, answer: int, count: int) -> float:
        """The summed log-probability of an answer's first tokens."""
        node = 0
        for token in self.trie.answers[answer][:count]:
            node = self.trie.children[node][token]
        return self._scores[node]

    def scores(self) -> list[float]:
        """Each answer's summed log-probability; minus infinity for one that was ruled out before its end."""
        return [math.nan if self._broken else self._scores.get(end, -math.inf) for end in self.trie.ends]
