"""Prompts and answers as exactly the tokens that the model was trained to see, with users' text kept as text."""

import itertools
import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

from primacy.attention.lists import ListShape
from primacy.design.prompt import ListAttention, Prompt
from primacy.errors import InputError, NotApplicableError
from primacy.models.local.chat import Chat
from primacy.models.local.packing import Tokens, common_length

_REASONING = re.compile(r"(?i)think|thought|reason|channel")  # in the name of a special token
_CHANNEL_FRAME = frozenset({"<|start|>", "<|message|>", "<|end|>"})  # with which harmony's channels begin and end


class Encoder:
    def __init__(self, tokenizer: Any, *, seq2seq: bool, chat: bool, system: str | None = None) -> None:
        self._tokenizer, self._seq2seq = tokenizer, seq2seq
        self.chat = chat and not seq2seq and bool(tokenizer.chat_template)
        if system is not None and not self.chat:
            raise InputError("--system needs a chat template. Without one, put the text at the top of --template.")
        added = {token.content: index for index, token in tokenizer.added_tokens_decoder.items() if token.special}
        self.specials: dict[str, int] = added | dict(
            zip(tokenizer.all_special_tokens, tokenizer.all_special_ids, strict=True)
        )
        self._special = re.compile("|".join(map(re.escape, sorted(self.specials, key=len, reverse=True))) or "(?!)")
        self.unknown: int | None = tokenizer.unk_token_id if tokenizer.unk_token != tokenizer.eos_token else None
        self.lead, self.trail = self._own_specials()
        self.keeps_lines = "\n" in tokenizer.decode(self._stock("one\ntwo"))
        self._anchor, self._gap, self._break = "Answer:", " ", "\n"
        self.ends: Tokens = (self.trail or (tokenizer.eos_token_id,)) if seq2seq else ()
        self._chat = Chat(tokenizer, system) if self.chat else None
        self.turn: str | None = None  # how a scored answer is framed, where the template's finished turn is not that
        if template := self._chat:
            self._anchor, self._gap = template.opening.removesuffix(" "), " " * template.opening.endswith(" ")
            marker = template.closing.lstrip()
            space = template.closing.removesuffix(marker) if marker else ""
            self._break = space if "\n" in space else ""
            self.ends = self._stock(marker)[:1] or (tokenizer.eos_token_id,)
            if self._break or not template.is_own_turn:
                self.turn = f"{template.opening}...{template.closing}"
        kept = {token for token in self.specials if _REASONING.search(token)}
        kept |= _CHANNEL_FRAME if "<|channel|>" in kept else set()
        self._unread = frozenset(index for token, index in self.specials.items() if token not in kept)
        self.answer = lru_cache(maxsize=4096)(self._answer)

    def shown(self, prompt: Prompt, *, scoring: bool = True) -> str:
        """The text that the model reads."""
        if self._seq2seq:
            return prompt.text
        if self._chat is None:
            return prompt.text.removesuffix(" ")  # the space belongs to the answer's first token
        asked = self._chat.scored(prompt.text) if scoring else self._chat.asked(prompt.text)
        return f'{asked}{prompt.lead} "' if prompt.lead else asked.removesuffix(self._gap)

    def prompt(self, prompt: Prompt, *, scoring: bool = True) -> Tokens:
        text, _, literal = self._placed(prompt, scoring)
        return self._wrapped(self._encode(text, literal))

    def start(self, prompt: Prompt, characters: int, *, scoring: bool = True) -> Tokens:
        """The tokens up to so many characters into the prompt's own text."""
        text, start, literal = self._placed(prompt, scoring)
        return self._wrapped(self._encode(text[: max(start + characters, 0)], literal))

    def positions(self, prompt: Prompt, offsets: Sequence[int], *, scoring: bool = True) -> list[int]:
        """The token in which each of some characters of the prompt's own text lies."""
        tokens = self.prompt(prompt, scoring=scoring)[: -len(self.trail) if self._seq2seq and self.trail else None]
        return [common_length(tokens, self.start(prompt, offset, scoring=scoring)) for offset in offsets]

    def listed(self, prompt: Prompt, kind: ListAttention) -> tuple[Tokens, ListShape]:
        """The prompt with each option tokenised alone, behind the separator that parts it from the one before."""
        text, start, literal = self._placed(prompt, True)
        spans = [(start + begin, start + end) for begin, end in prompt.spans]
        gaps = {text[before[1] : after[0]] for before, after in itertools.pairwise(spans)}
        if len(gaps) != 1:
            raise NotApplicableError("it needs a list in which the options stand as written, unlettered and unnumbered")
        gap, end = gaps.pop(), spans[-1][1]
        head = self._wrapped(self._encode(text[: spans[0][0]].removesuffix(gap).rstrip(" "), literal))
        head = head[: len(head) - len(self.trail) * self._seq2seq]
        options = [self._after("word", gap + text[begin:stop]) for begin, stop in spans]
        tail = self._encode(text[end:], {offset - end for offset in literal}) + self.trail * self._seq2seq
        if not tail:
            raise NotApplicableError("it needs a prompt that goes on after the list")
        return head + sum(options, ()) + tail, ListShape(kind, len(head), tuple(map(len, options)))

    def _placed(self, prompt: Prompt, scoring: bool) -> tuple[str, int, set[int]]:
        """The text read, where the prompt's own starts in it, and where it has special tokens that are only text."""
        text = self.shown(prompt, scoring=scoring)
        start = text.find(prompt.text.strip()) - (len(prompt.text) - len(prompt.text.lstrip()))
        found = (match.start() for match in self._special.finditer(prompt.text))
        return text, start, {start + offset for offset in found if offset not in prompt.controls}

    def _wrapped(self, tokens: Tokens) -> Tokens:
        if self.chat:
            return tokens
        lead = () if tokens[: len(self.lead)] == self.lead else self.lead
        return lead + tokens + (self.trail if self._seq2seq else ())

    def literal(self, text: str) -> Tokens:
        """Tokens for text in which nothing is special."""
        if not self._special.search(text):
            return self._stock(text)
        tokens = self._stock(text, split_special_tokens=True)
        if set(tokens).isdisjoint(set(self.specials.values()) - {self.unknown}):
            return tokens
        # A unigram vocabulary holds its special tokens as ordinary pieces too, so break them in two.
        cuts = [0, *(match.start() + 1 for match in self._special.finditer(text)), len(text)]
        return tuple(token for a, b in itertools.pairwise(cuts) for token in self._stock(text[a:b]))

    def decode(self, tokens: Sequence[int]) -> str:
        """Without special tokens, but for those that set reasoning apart from an answer."""
        read = [token for token in tokens if token not in self._unread]
        return str(self._tokenizer.decode(read, clean_up_tokenization_spaces=False))

    def reply(self, tokens: Sequence[int]) -> str:
        """What the model wrote, behind the tag of any thought that its template began for it."""
        return (self._chat.open_thought if self._chat else "") + self.decode(tokens)

    def _answer(self, answer: str, quoted: bool = False) -> Tokens:
        """An answer with its end marker, without which `refund` would always beat `refund status`."""
        if self._seq2seq:
            return self.literal(answer) + self.ends
        if quoted:
            return self._after('is "', answer + '"')
        return self._after(self._anchor, self._gap + answer + self._break) + self.ends

    def unmarked(self, answer: str, quoted: bool = False) -> int:
        """How many of an answer's tokens come before its end marker. The first always counts."""
        if self._seq2seq:
            bare = self.literal(answer)
        else:
            bare = self._after('is "', answer) if quoted else self._after(self._anchor, self._gap + answer)
        return max(common_length(bare, self.answer(answer, quoted)), 1)

    def _after(self, anchor: str, text: str) -> Tokens:
        """The text's tokens where it follows the anchor: alone, it could be given another first token."""
        before = self._stock(anchor)
        joined = self._encode(anchor + text, {len(anchor) + match.start() for match in self._special.finditer(text)})
        merged = joined[: len(before)] != before or len(joined) == len(before)
        return self.literal(text) if merged else joined[len(before) :]

    def _encode(self, text: str, literal: Collection[int]) -> Tokens:
        """Tokenise, treating as text the special tokens that start at the `literal` offsets."""
        if not literal:
            return self._stock(text)
        tokens: Tokens = ()
        done = 0
        for match in self._special.finditer(text):
            if match.start() not in literal:
                tokens += (*self.literal(text[done : match.start()]), self.specials[match.group()])
                done = match.end()
        return tokens + self.literal(text[done:])

    def _stock(self, text: str, **options: bool) -> Tokens:
        return tuple(self._tokenizer.encode(text, add_special_tokens=False, verbose=False, **options))

    def _own_specials(self) -> tuple[Tokens, Tokens]:
        """What the tokenizer puts before and after any text."""
        bare, whole = self._stock("a"), tuple(self._tokenizer.encode("a"))
        start = next(index for index in range(len(whole) + 1) if whole[index : index + len(bare)] == bare)
        return whole[:start], whole[start + len(bare) :]
