"""Tokenised prompts in packs that share a prefix, and their answers as a trie."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from primacy.attention.edits import NO_LIST, Marks
from primacy.attention.tree import ListShape
from primacy.tasks.prompt import TIE_TOLERANCE

Tokens = tuple[int, ...]

LOOKAHEAD = 256  # prompts held at once
PACK_COST = 192  # the fixed cost of a pack's several passes, in tokens
COPY_COST = 0.05  # of a token that prompts share outside the prefix: it is computed once, but gathered for each

CLOSE = 1.0  # nats: a node this near the best open one will almost surely be opened too, so it goes in the same pass
THRIFTY_PASSES = 12  # a search that outlasts these has long answers, and spends tokens to save passes


@dataclass(frozen=True, slots=True)
class Request:
    index: int
    prompt: Tokens
    answers: tuple[Tokens, ...]  # each with its end marker; empty when the reply is to be generated
    room: int  # the tokens expected after the prompt
    shape: ListShape | None = None  # where its options lie, if they are to be attended to without order
    marks: Marks = NO_LIST  # where its list lies, if an edit goes by that


class Scored(NamedTuple):
    scores: list[float]  # summed log-probabilities, by answer
    searched: int  # the tokens computed beyond one reading of the prompt
    partial: Callable[[int, int], float]  # (an answer that was scored whole, a count) -> the score of its first tokens


def common_length(first: Sequence[object], second: Sequence[object]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


def shared_prefix(pack: Sequence[Request]) -> Tokens:
    """What every prompt starts with. Each keeps its last token, whose output scores the answer's first."""
    prompts = [request.prompt for request in pack]
    # An edit treats the same tokens differently from where the prompts' marks first differ.
    unlike = (min(marks) for marks in zip(*(request.marks for request in pack), strict=True) if len(set(marks)) > 1)
    return prompts[0][: min(common_length(min(prompts), max(prompts)), min(map(len, prompts)) - 1, *unlike)]


def reused_tokens(pack: Sequence[Request]) -> int:
    return sum(itertools.starmap(common_length, itertools.pairwise(sorted(request.prompt for request in pack))))


def packs(requests: Iterable[Request], budget: int, *, share: bool) -> Iterator[list[Request]]:
    """Keep the order, and cut where fewest tokens are computed. A pack of several holds at most `budget` tokens."""
    requests = iter(requests)
    waiting: list[Request] = []
    while more := list(itertools.islice(requests, LOOKAHEAD)):
        *ready, waiting = _cheapest_cuts(waiting + more, budget, share)  # the last pack may yet grow
        yield from ready
    if waiting:
        yield waiting


def by_prefix(pack: Sequence[Request], budget: int) -> list[list[Request]]:
    """Cut a pack again, for a path on which prompts share only what all of them start with."""
    return _cheapest_cuts(list(pack), budget, True, copy_cost=1)


def _cheapest_cuts(
    requests: list[Request], budget: int, share: bool, copy_cost: float = COPY_COST
) -> list[list[Request]]:
    overlaps = [common_length(a.prompt, b.prompt) if share else 0 for a, b in itertools.pairwise(requests)]
    best: list[tuple[float, int]] = [(0, 0)]  # for the first n requests: the least cost, and the last pack's start
    for end in range(1, len(requests) + 1):
        prefix, total, shared, room, choice = len(requests[end - 1].prompt), 0, 0, 0, (float("inf"), 0)
        for start in reversed(range(end)):
            request, count = requests[start], end - start
            if count > 1:
                prefix, shared = min(prefix, overlaps[start]), shared + overlaps[start]
            total, room = total + len(request.prompt), room + request.room
            if count > 1 and total + room - count * prefix > budget:
                break
            cost = PACK_COST + total - shared + copy_cost * (shared - (count - 1) * prefix)
            choice = min(choice, (best[start][0] + cost, start))
        best.append(choice)
    cuts = [len(requests)]
    while cuts[-1]:
        cuts.append(best[cuts[-1]][1])
    return [requests[start:end] for start, end in itertools.pairwise(reversed(cuts))]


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


class BestFirstSearch:
    """One prompt's search. Opening a node means running its token, which scores its children.

    A partial score only falls as tokens are added. So once a whole answer is scored, any node more than the tie
    tolerance below it is out, and everything under that node with it: the search is best first, and exact.
    """

    def __init__(self, trie: Trie) -> None:
        self.trie = trie
        self._scores = {0: 0.0}
        self._frontier: set[int] = set()
        self._best = -math.inf
        self._broken, self._passes = False, 0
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

    def next_nodes(self) -> list[int]:
        """The nodes to open in the next pass, parents first; none once the winner and its ties are known."""
        alive = [node for node in self._frontier if self._scores[node] >= self._best - TIE_TOLERANCE]
        if self._broken or not alive:
            return []
        self._passes += 1
        best, *others = sorted(alive, key=lambda node: (-self._scores[node], node))
        if self._passes > THRIFTY_PASSES:
            return [node for start in (best, *others) for node in self._stretch(start)]
        close = [node for node in others if self._scores[node] >= self._scores[best] - CLOSE]
        return (self._stretch(best) if self._best == -math.inf else [best]) + close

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
