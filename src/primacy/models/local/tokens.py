"""Prompts and answers as exactly the tokens that the model was trained to see, with users' text kept as text."""

import itertools
import re
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache, partial
from typing import Any

from primacy.attention.families import text_config
from primacy.attention.tree import ListShape
from primacy.data.chats import is_all_text, spelt_out
from primacy.errors import InputError, NotApplicableError
from primacy.models.local.chat_template import ChatTemplate
from primacy.models.local.packing import Tokens, common_length
from primacy.tasks.prompt import ListAttention, Prompt

_LITERAL = "\ufdd4"  # a noncharacter, which marks a special token in a user's text
Frame = tuple[str, str] | None
"""The text just before an answer that is not a turn of its own, and the mark that ends it."""
_REASONING = re.compile(r"(?i)think|thought|reason|channel")  # in the name of a special token
_CHANNEL_FRAME = frozenset({"<|start|>", "<|message|>", "<|end|>"})  # with which harmony's channels begin and end

WRAPPING = 16  # tokens that a tokenizer may add beyond one a byte
T5_TRAINED_LENGTH = 512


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
        self._chat = ChatTemplate(tokenizer, system) if self.chat else None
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
        if prompt.chat and self._chat:
            return self._whole_chat(prompt, scoring).replace(_LITERAL, "")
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

    def item_span(self, prompt: Prompt, *, scoring: bool = True) -> tuple[int, int]:
        """Where the item's own text lies among the prompt's tokens. It is the last token if the text is not there."""
        text, _, literal = self._placed(prompt, scoring)
        tokens, at = self._wrapped(self._encode(text, literal)), text.rfind(prompt.item)
        if at < 0 or not prompt.item:
            return len(tokens) - 1, len(tokens)
        before, through = (self._wrapped(self._encode(text[:cut], literal)) for cut in (at, at + len(prompt.item)))
        start = min(common_length(tokens, before), len(tokens) - 1)
        return start, max(common_length(tokens, through), start + 1)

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
        if prompt.chat and self._chat:
            marked = self._whole_chat(prompt, scoring)
            # Each mark stands after a special token's first character, so that no template can have matched the token.
            literal = {match.start() - count - 1 for count, match in enumerate(re.finditer(_LITERAL, marked))}
            return marked.replace(_LITERAL, ""), 0, literal
        text = self.shown(prompt, scoring=scoring)
        start = text.find(prompt.text.strip()) - (len(prompt.text) - len(prompt.text.lstrip()))
        offsets = (match.start() for match in self._special.finditer(prompt.text))
        return text, start, {start + offset for offset in offsets if offset not in prompt.controls}

    def _whole_chat(self, prompt: Prompt, scoring: bool) -> str:
        assert prompt.chat and self._chat
        body = _mapped(
            prompt.chat.body, partial(self._special.sub, lambda token: token[0][0] + _LITERAL + token[0][1:])
        )
        return self._chat.whole(body, scoring=scoring, lead=self._opening(prompt) if scoring else "")

    def _opening(self, prompt: Prompt) -> str:
        """What is written for the model before the answer that is scored."""
        if not self._chat:
            return ""
        if prompt.form == "tool":
            return self._chat.call_frame[0]
        lead = f'{{"{prompt.field}":' if prompt.field else prompt.lead
        return f'{lead} "' if lead else ""

    def frame(self, prompt: Prompt) -> Frame:
        if self._chat and prompt.form == "tool":
            opening, closing = self._chat.call_frame
            return opening[-8:], closing
        return ('is "', '"') if self._opening(prompt) else None

    @property
    def takes_tools(self) -> bool:
        return bool(self._chat and self._chat.takes_tools)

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

    def _answer(self, answer: str, frame: Frame = None) -> Tokens:
        """An answer with its end marker, without which `refund` would always beat `refund status`."""
        if self._seq2seq:
            return self.literal(answer) + self.ends
        if frame:
            return self._after(frame[0], answer + frame[1])
        return self._after(self._anchor, self._gap + answer + self._break) + self.ends

    def unmarked(self, answer: str, frame: Frame = None) -> int:
        """How many of an answer's tokens come before its end marker. The first always counts."""
        if self._seq2seq:
            bare = self.literal(answer)
        else:
            bare = self._after(frame[0], answer) if frame else self._after(self._anchor, self._gap + answer)
        return max(common_length(bare, self.answer(answer, frame)), 1)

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


def _mapped(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {change(key): _mapped(part, change) for key, part in value.items()}
    if isinstance(value, list):
        return [_mapped(part, change) for part in value]
    return change(value) if isinstance(value, str) else value


def window_of(config: Any) -> int | None:
    text = text_config(config)
    return getattr(text, "max_position_embeddings", None) or getattr(text, "max_seq_len", None)


class PromptChecks:
    """Finds, before any trial, the prompts that a local model cannot answer fairly."""

    def __init__(self, encoder: Encoder, config: Any, *, reply_tokens: int | None, inserted: int) -> None:
        self._inserted = inserted  # tokens that edits add to each prompt
        self._encoder, self._reply_tokens, self._seq2seq = encoder, reply_tokens, config.is_encoder_decoder
        self._window = window_of(config)
        self._trained = getattr(config, "n_positions", T5_TRAINED_LENGTH) if self._seq2seq else None
        self._longest, self._has_unknown, self._spelt_out = 0, False, False
        self._characters: set[str] = set()  # that have been tokenised
        self._alike = lru_cache(maxsize=16)(self._find_alike)
        self._longest_answer = lru_cache(maxsize=16)(
            lambda answers, frame: max(len(encoder.answer(answer, frame)) for answer in answers)
        )

    def unfit(self, prompt: Prompt) -> str | None:
        if prompt.chat and not is_all_text(prompt.chat.body):
            return "it holds a picture, or a tool's call or result, and a local model is given only text"
        self._spelt_out |= bool(prompt.chat and spelt_out(prompt.chat.body, tools=not self._encoder.takes_tools))
        if alike := self._alike(prompt.options) or self._alike(tuple(sorted(prompt.answers))):
            return f"the options {alike[0]!r:.80} and {alike[1]!r:.80} are the same tokens to this model"
        shown = self._encoder.shown(prompt)
        reply = self._reply_tokens or self._longest_answer(prompt.answers, self._encoder.frame(prompt))
        reply = 0 if self._seq2seq else reply - 1  # the last token is scored, but never read
        reply += self._inserted
        plainly_fits = self._window is None or len(shown.encode(errors="replace")) + WRAPPING + reply <= self._window
        plainly_known = self._encoder.unknown is None or self._has_unknown or self._characters.issuperset(shown)
        if plainly_fits and plainly_known and not self._seq2seq:
            return None
        self._characters.update(shown)
        tokens = self._encoder.prompt(prompt, scoring=self._reply_tokens is None)
        self._longest = max(self._longest, len(tokens) + self._inserted)
        self._has_unknown |= self._encoder.unknown in tokens
        if self._window is not None and len(tokens) + reply > self._window:
            return (
                f"its prompt and answer take {len(tokens) + reply:,} tokens, and the model's window is "
                f"{self._window:,}. A prompt is never cut, as that would hide the options at one end"
            )
        return None

    def cautions(self) -> list[str]:
        cautions = []
        if self._spelt_out:
            cautions.append(
                "The model's chat template has no place for the tools or the schema, so they were added as text."
            )
        if self._has_unknown:
            cautions.append("Some prompts hold characters that the model's vocabulary lacks: it reads them as unknown.")
        if self._window is None and self._trained and self._longest > self._trained:
            cautions.append(
                f"Prompts reach {self._longest:,} tokens, past the {self._trained:,} that the model was trained on. "
                "None was cut."
            )
        return cautions

    def _find_alike(self, texts: tuple[str, ...]) -> tuple[str, str] | None:
        seen: dict[Tokens, str] = {}
        for text in texts:
            if (other := seen.setdefault(self._encoder.answer(text), text)) != text:
                return other, text
        return None
