"""Score or write the answers to prompts that share a start, however their tokens are run."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from torch import Tensor

from primacy.models.local.packing import BestFirstSearch, Request, Scored, Tokens, trie_of


class Pack(Protocol):
    """Prompts being continued together. A place is a token of one of them, in whatever form the pack needs."""

    @property
    def roots(self) -> Sequence[Any]:
        """The place of each prompt's last token."""

    def add(self, parent: Any, token: int, /) -> Any:
        """Queue a token after a place, and give its own."""

    def run(self) -> Iterator[Tensor]:
        """Yield, in pieces, the float32 logits after each queued token: at first the roots, then those added."""


class Continuation(NamedTuple):
    """A place, for a pack that can start again only from a prompt's end."""

    prompt: int
    tokens: Tokens = ()

    def then(self, token: int) -> "Continuation":
        return Continuation(self.prompt, (*self.tokens, token))


def score(pack: Pack, requests: Sequence[Request], *, every: bool) -> list[Scored]:
    """Unless `every`, an answer that cannot win or tie may get minus infinity."""
    searches = [BestFirstSearch(trie_of(request.answers)) for request in requests]
    placed = [{0: root} for root in pack.roots]  # for each prompt: trie node -> its place in the pack
    queued = [(search, 0) for search in searches]
    while queued:
        _run_queued(pack, queued)
        at_roots, queued = queued[0][1] == 0, []
        for search, places in zip(searches, placed, strict=True):
            for node in search.trie.inner if every and at_roots else search.next_nodes():
                places[node] = pack.add(places[search.trie.parent[node]], search.trie.token[node])
                queued.append((search, node))
    return [Scored(search.scores(), search.tokens, search.partial) for search in searches]


def _run_queued(pack: Pack, queued: Sequence[tuple[BestFirstSearch, int]]) -> None:
    """Run the queued nodes, and give each search the log-probabilities of its nodes' children."""
    done = 0
    for logits in pack.run():
        opened = queued[done : done + len(logits)]
        done += len(logits)
        children = [search.trie.children[node] for search, node in opened]
        rows = [row for row, tokens in enumerate(children) for _ in tokens]
        chosen, largest = logits[rows, [token for tokens in children for token in tokens]], logits.amax(-1)
        total = logits.sub_(largest[:, None]).exp_().sum(-1).log_()  # in place, as a row is as wide as the vocabulary
        logprobs = iter((chosen - largest[rows] - total[rows]).tolist())
        for (search, node), tokens in zip(opened, children, strict=True):
            search.opened(node, [next(logprobs) for _ in tokens])


def generate(pack: Pack, requests: Sequence[Request], stops: Collection[int]) -> list[Tokens]:
    """Greedy replies of at most each request's `room`, with the stop token where one was reached."""
    replies: list[list[int]] = [[] for _ in requests]
    tips = dict(enumerate(pack.roots))
    while tips:
        tokens = [token for logits in pack.run() for token in logits.argmax(-1).tolist()]
        for prompt, token in zip(list(tips), tokens, strict=True):
            replies[prompt].append(token)
            if token in stops or len(replies[prompt]) == requests[prompt].room:
                del tips[prompt]
            else:
                tips[prompt] = pack.add(tips[prompt], token)
    return [tuple(reply) for reply in replies]
