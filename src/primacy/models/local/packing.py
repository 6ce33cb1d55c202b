"""Cut a stream of tokenised prompts into packs, each run behind one shared prefix."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from primacy.attention.lists import ListShape
from primacy.design.edits import NO_LIST, Marks

Tokens = tuple[int, ...]

LOOKAHEAD = 256  # prompts held at once
PACK_COST = 128  # the fixed cost of a pack's several passes, in tokens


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


def packs(requests: Iterable[Request], budget: int, *, share: bool) -> Iterator[list[Request]]:
    """Keep the order, and cut where fewest tokens are computed. A pack of several holds at most `budget` tokens."""
    requests = iter(requests)
    waiting: list[Request] = []
    while more := list(itertools.islice(requests, LOOKAHEAD)):
        *ready, waiting = _cheapest_cuts(waiting + more, budget, share)  # the last pack may yet grow
        yield from ready
    if waiting:
        yield waiting


def _cheapest_cuts(requests: list[Request], budget: int, share: bool) -> list[list[Request]]:
    overlaps = [common_length(a.prompt, b.prompt) if share else 0 for a, b in itertools.pairwise(requests)]
    best: list[tuple[float, int]] = [(0, 0)]  # for the first n requests: the least cost, and the last pack's start
    for end in range(1, len(requests) + 1):
        prefix, total, room, choice = len(requests[end - 1].prompt), 0, 0, (float("inf"), 0)
        for start in reversed(range(end)):
            request, count = requests[start], end - start
            if count > 1:
                prefix = min(prefix, overlaps[start])
            total, room = total + len(request.prompt), room + request.room
            if count > 1 and total + room - count * prefix > budget:
                break
            choice = min(choice, (best[start][0] + PACK_COST + total - (count - 1) * prefix, start))
        best.append(choice)
    cuts = [len(requests)]
    while cuts[-1]:
        cuts.append(best[cuts[-1]][1])
    return [requests[start:end] for start, end in itertools.pairwise(reversed(cuts))]
