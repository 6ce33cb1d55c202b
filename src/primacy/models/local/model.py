"""A Hugging Face model as a `Model`: it scores each answer's tokens, or writes a reply to be read."""

import itertools
import math
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from pydantic import JsonValue

from primacy.attention.editor import Editor, check
from primacy.attention.edits import Edit, Marks, parse_edits
from primacy.attention.families import Anatomy, anatomy
from primacy.attention.hooks import Insertions
from primacy.errors import NotApplicableError
from primacy.models.base import Mode, Model
from primacy.models.local.engine import Engine
from primacy.models.local.inspection import Inspector, sink_weights
from primacy.models.local.loading import Checkpoint, untrained
from primacy.models.local.packing import Request, Scored, Tokens, common_length, packs, reused_tokens, trie_of
from primacy.models.local.states import pooled
from primacy.models.local.tokens import Encoder, PromptChecks
from primacy.tasks.prompt import Answer, ListAttention, Prompt, Style, ranked
from primacy.tasks.replies import Reader

SEARCH_ROOM = 24  # tokens that a best-first search usually stays under
REPLY_TOKENS = 32
WORTH_KEEPING = 256  # characters: a shorter start costs less to compute again than a pack of its own
KEPT_BUDGETS = 4  # a fix keeps prefixes of so many times the token budget: 24 orders of 77 labels, by default
_OVERFLOWED = Answer(status="error", error="the model's scores are not numbers (NaN); try --dtype float32")


class PromptEdits:
    """A model's edits, made ready for its prompts."""

    def __init__(self, edits: Sequence[Edit], checkpoint: Checkpoint, encoder: Encoder, *, scoring: bool) -> None:
        if edits:
            check(edits, checkpoint.config)
        self._edits, self._checkpoint, self._encoder, self._scoring = edits, checkpoint, encoder, scoring
        self.insertions = Insertions(edits, checkpoint.tokenizer)

    @cached_property
    def editor(self) -> Editor | None:
        """None where the edits, if any, only insert tokens. It loads the weights."""
        if not self._edits:
            return None
        model = self._checkpoint.weights()
        editor = Editor(self._edits, model, lambda: sink_weights(model, self._checkpoint.tokenizer))
        return editor if editor.edits else None

    def tokens(self, prompt: Prompt) -> tuple[Tokens, Marks]:
        """What the model reads, with any tokens inserted, and where the list lies in that if an edit needs to know."""
        tokens = self.own_tokens(prompt)
        if not self._edits:
            return tokens, Marks()
        marks = self.marks(prompt)
        self.insertions.check(len(tokens), marks)
        return tuple(self.insertions.spliced(tokens, marks)), self.insertions.marks(marks)

    def own_tokens(self, prompt: Prompt) -> Tokens:
        return self._encoder.prompt(prompt, scoring=self._scoring)

    def positions(self, prompt: Prompt, offsets: Sequence[int]) -> list[int]:
        """Where some of its characters lie among those."""
        return self._encoder.positions(prompt, offsets, scoring=self._scoring)

    def marks(self, prompt: Prompt) -> Marks:
        """Before any insertion."""
        return self.list_marks(prompt) if any(edit.needs_list for edit in self._edits) else Marks()

    def list_marks(self, prompt: Prompt) -> Marks:
        if len(prompt.spans) < 2:
            raise NotApplicableError(
                "The list cannot be found in the prompt. The template must write each option once, as it is."
            )
        return Marks(*self.positions(prompt, prompt.list_span()))


@dataclass(frozen=True, kw_only=True)
class LocalSettings:
    chat: bool = True
    system: str | None = None
    scores: Literal["choice", "all"] = "choice"
    normalise: Literal["token", "character", "byte"] | None = None
    reader: Reader | None = None  # given one, the model writes its replies
    max_tokens: int | None = None
    token_budget: int = 4096
    plain: bool = False  # take the reference path
    attention: ListAttention | None = None
    edits: tuple[Edit, ...] = ()
    depth: float | None = None  # give the hidden state at this share of the layers, and no answer


class LocalModel(Model):
    reentrant = False  # its cached prefixes serve one stream at a time

    def __init__(self, checkpoint: Checkpoint, settings: LocalSettings, parent: "LocalModel | None" = None) -> None:
        self.checkpoint, self.settings, self._parent = checkpoint, settings, parent
        self._seq2seq = bool(checkpoint.config.is_encoder_decoder)
        self._every = settings.scores == "all" or settings.normalise is not None
        self._reply_tokens = (settings.max_tokens or REPLY_TOKENS) if settings.reader else None
        self.encoder = Encoder(checkpoint.tokenizer, seq2seq=self._seq2seq, chat=settings.chat, system=settings.system)
        self.style = Style(
            one_line=not self.encoder.keeps_lines,
            spaced=True,
            takes_lead=self.encoder.chat and not settings.reader,
            specials=tuple(self.encoder.specials),
        )
        self.edits = PromptEdits(settings.edits, checkpoint, self.encoder, scoring=self._reply_tokens is None)
        self.scoring, self.edits_by_list = settings.reader is None, any(edit.needs_list for edit in settings.edits)
        inserted = self.edits.insertions.count
        self._checks = PromptChecks(self.encoder, checkpoint.config, reply_tokens=self._reply_tokens, inserted=inserted)

    @cached_property
    def engine(self) -> Engine:
        budget = self.settings.token_budget
        if self._parent is None:
            return Engine(self.checkpoint, token_budget=budget, reference_only=self.settings.plain)
        self._parent.engine.keep_prefixes(KEPT_BUDGETS * budget)
        return self._parent.engine

    @cached_property
    def anatomy(self) -> Anatomy:
        return anatomy(self.checkpoint.config)

    def load(self) -> None:
        _ = self.engine, self.edits.editor

    def rest(self) -> None:
        if "engine" in vars(self):
            self.engine.rest()

    def variant(self, mode: Mode) -> "LocalModel":
        settings = replace(self.settings, scores="all" if mode.scores else "choice", attention=mode.attention)
        settings = replace(settings, edits=settings.edits + parse_edits(mode.edits), depth=mode.depth)
        if mode.attention and settings.edits:
            raise NotApplicableError("it replaces the model's attention, so it cannot go with --edit")
        if settings.reader and (mode.scores or mode.attention or mode.unlisted):
            raise NotApplicableError("it scores the options, so it cannot go with --generate")
        if mode.write:
            settings = replace(settings, reader=settings.reader or Reader(), max_tokens=mode.write)
        return type(self)(self.checkpoint, settings, self)

    def untrained(self, seed: int) -> "LocalModel":
        return LocalModel(untrained(self.checkpoint, seed), self.settings)

    def identity(self) -> dict[str, JsonValue]:
        checkpoint, settings = self.checkpoint, self.settings
        how: dict[str, JsonValue] = {"scores": settings.scores, "normalise": settings.normalise}
        if settings.reader:
            how = {"max_tokens": self._reply_tokens, "reader": settings.reader.identity()}
        elif self.encoder.turn:
            how["turn"] = self.encoder.turn
        if settings.edits:
            how["edits"] = [str(edit) for edit in settings.edits]
        if not checkpoint.pinned:
            how["pinned"] = False
        return {
            "name": checkpoint.name,
            "kind": "local",
            "revision": checkpoint.revision,
            "dtype": checkpoint.dtype,
            "chat": self.encoder.chat,
            "system": settings.system,
            "generate": settings.reader is not None,
            **how,
        }

    def observed(self) -> dict[str, JsonValue]:
        return self.engine.observed() if "engine" in vars(self) else {}

    def shown(self, prompt: Prompt) -> str:
        return self.encoder.shown(prompt, scoring=self._reply_tokens is None)

    def length(self, prompt: Prompt) -> int:
        return len(self.request(0, prompt).prompt)

    def cost(self, prompt: Prompt, answer: Answer) -> int:
        return math.ceil(self.uncached(prompt) * (self.settings.depth or 1)) + answer.searched

    def inspector(self) -> Inspector:
        return Inspector(
            self.checkpoint.weights(), self.edits.editor, self.edits.insertions, self.settings.token_budget
        )

    def uncached(self, prompt: Prompt) -> int:
        scoring = self._reply_tokens is None
        tokens = self.encoder.prompt(prompt, scoring=scoring)
        if self._seq2seq or not self.engine.shares:
            return len(tokens) + self.edits.insertions.count
        cached = common_length(tokens, self.encoder.start(prompt, prompt.common, scoring=scoring))
        if prompt.chat and prompt.common:  # its text is not what the model reads
            cached, _ = self.encoder.item_span(prompt, scoring=scoring)
        insertions = self.edits.insertions
        return len(tokens) + insertions.count - insertions.moved(cached, self.edits.marks(prompt))

    def unfit(self, prompt: Prompt) -> str | None:
        if self.settings.edits:
            self.request(0, prompt)  # an edit that has no place in it is refused now
        return self._checks.unfit(prompt)

    def cautions(self) -> list[str]:
        return [*self.checkpoint.cautions, *self._checks.cautions()]

    def sharing_advice(self, prompts: Iterable[Prompt]) -> str | None:
        if self._seq2seq or self.settings.plain:
            return None
        prompts = list(prompts)
        requests = [self.request(index, prompt) for index, prompt in enumerate(prompts)]
        whole = sum(len(request.prompt) for request in requests)
        packed = packs(requests, self.settings.token_budget, share=True)
        shared = sum(map(reused_tokens, packed))
        listed = sum(len(self.encoder.answer(option)) for prompt in prompts for option in prompt.options)
        if len(prompts) < 2 or shared >= listed / 2:
            return None
        computed = (whole - shared) / len(prompts)
        return (
            f"These prompts share little ({shared / whole:.0%} of their tokens), so each trial computes about "
            f"{computed:,.0f} tokens, {listed / len(prompts):,.0f} of them the options'. Those are computed once an "
            "order when many items have the same options, the list comes before the item and the design is balanced."
        )

    def request(self, index: int, prompt: Prompt) -> Request:
        if kind := self.settings.attention:
            (tokens, shape), marks = self.encoder.listed(prompt, kind), Marks()
        else:
            (tokens, marks), shape = self.edits.tokens(prompt), None
        if self._reply_tokens or self.settings.depth:
            return Request(index, tokens, (), self._reply_tokens or 0, marks=marks)
        frame = self.encoder.frame(prompt)
        answers = tuple(self.encoder.answer(answer, frame) for answer in prompt.answers_and_tie)
        inner = len(trie_of(answers).inner)
        return Request(index, tokens, answers, inner if self._every else min(inner, SEARCH_ROOM), shape, marks)

    def answer(self, prompts: Iterable[Prompt]) -> Generator[tuple[int, Answer], None, None]:
        waiting: dict[int, Prompt] = {}
        requests = (self.request(index, waiting.setdefault(index, prompt)) for index, prompt in enumerate(prompts))
        runs = itertools.groupby(requests, lambda request: self._prefix_key(request, waiting[request.index]))
        packed = (packs(run, self.settings.token_budget, share=not self._seq2seq) for _, run in runs)
        for pack in itertools.chain.from_iterable(packed):
            # The reference path gains nothing from a pack, and is so slow that each answer should be kept at once.
            for part in [pack] if self.engine.shares else [[request] for request in pack]:
                answers = self._answer(part, [waiting.pop(request.index) for request in part])
                yield from zip([request.index for request in part], answers, strict=True)

    def _prefix_key(self, request: Request, prompt: Prompt) -> object:
        """What all of a pack must have in common: a decoder keeps one prefix for it, and only prefixes are cached."""
        if self._seq2seq:
            return None
        if request.shape:
            return request.prompt[: request.shape.end]
        return prompt.text[: prompt.common] if prompt.common >= WORTH_KEEPING else None

    def _answer(self, pack: Sequence[Request], prompts: Sequence[Prompt]) -> list[Answer]:
        if depth := self.settings.depth:
            return self._states(pack, prompts, depth)
        if (reader := self.settings.reader) is None:
            scored = self.engine.score(pack, every=self._every, editor=self.edits.editor)
            return list(map(self._decide, pack, prompts, scored))
        replies = self.engine.generate(pack, self._stops, self.edits.editor)
        return [
            replace(
                reader.read(self.encoder.reply(reply), prompt, truncated=reply[-1] not in self._stops),
                tokens=len(request.prompt) + len(reply),
                searched=len(reply),
            )
            for request, prompt, reply in zip(pack, prompts, replies, strict=True)
        ]

    def _states(self, pack: Sequence[Request], prompts: Sequence[Prompt], depth: float) -> list[Answer]:
        spans = [self.encoder.item_span(prompt, scoring=self.scoring) for prompt in prompts]
        counts = [len(self.edits.own_tokens(prompt)) - start for prompt, (start, _) in zip(prompts, spans, strict=True)]
        states = self.engine.states(pack, counts, depth, self.edits.editor)
        packed = (pooled(own, end - start) for own, (start, end) in zip(states, spans, strict=True))
        return [Answer(status="ok", state=state) if state else _OVERFLOWED for state in packed]

    @cached_property
    def _stops(self) -> frozenset[int]:
        ends = {*self.encoder.ends, self.checkpoint.tokenizer.eos_token_id, *self.engine.stops}
        return frozenset(token for token in ends if token is not None)

    def _decide(self, request: Request, prompt: Prompt, scored: Scored) -> Answer:
        scores = scored.scores
        if any(map(math.isnan, scores)) or not math.isfinite(max(scores)):
            return _OVERFLOWED
        ranks = scores
        if unit := self.settings.normalise:
            lengths = {
                "token": request.answers,
                "character": prompt.answers_and_tie,
                "byte": map(str.encode, prompt.answers_and_tie),
            }
            ranks = [score / len(units) for score, units in zip(scores, lengths[unit], strict=True)]
        kept = scores if self._parent is None else ranks  # a fix combines what a plain call ranks by
        answer = ranked(ranks, len(prompt.answers), kept=kept if self.settings.scores == "all" else None)
        # Without the end marker: a model that would write the option and go on has still chosen it freely.
        best = ranks.index(max(ranks))
        free = scored.partial(best, self.encoder.unmarked(prompt.answers_and_tie[best], self.encoder.frame(prompt)))
        probability = round(math.exp(free), 4)  # further digits vary with what shared the pass
        return replace(answer, tokens=len(request.prompt), searched=scored.searched, probability=probability)
