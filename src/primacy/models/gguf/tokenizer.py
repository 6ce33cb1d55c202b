"""A file's own tokenizer and chat template, with as much of transformers' interface as an `Encoder` uses."""

import ctypes
from collections.abc import Sequence
from typing import Any

import llama_cpp
from transformers import AddedToken
from transformers.utils.chat_template_utils import render_jinja_template

from primacy.models.gguf.bindings import GgufFile

_SPECIAL = llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN


class GgufTokenizer:
    def __init__(self, file: GgufFile) -> None:
        self._file, vocabulary = file, file.vocabulary
        kinds = [llama_cpp.llama_vocab_get_attr(vocabulary, token) for token in range(file.tokens)]
        self.added_tokens_decoder = {
            token: AddedToken(text, special=bool(kind & _SPECIAL))
            for token, kind in enumerate(kinds)
            if kind & (_SPECIAL | llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED) and (text := self.decode([token]))
        }
        self.all_special_ids = [token for token, added in self.added_tokens_decoder.items() if added.special]
        self.all_special_tokens = [self.decode([token]) for token in self.all_special_ids]
        self.stops = [token for token in self.added_tokens_decoder if llama_cpp.llama_vocab_is_eog(vocabulary, token)]
        self.unk_token_id = next(
            (at for at, kind in enumerate(kinds) if kind & llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN), None
        )
        self.eos_token_id = int(llama_cpp.llama_vocab_eos(vocabulary))
        self.bos_token, self.eos_token, self.unk_token = (
            "" if token is None or token < 0 else self.decode([token])
            for token in (llama_cpp.llama_vocab_bos(vocabulary), self.eos_token_id, self.unk_token_id)
        )
        self.chat_template = file.metadata("tokenizer.chat_template")

    def encode(
        self, text: str, *, add_special_tokens: bool = True, split_special_tokens: bool = False, verbose: bool = False
    ) -> list[int]:
        data = text.encode(errors="replace")
        room = 3 * len(data) + 8  # a byte at a time, with each space as the three of SentencePiece's mark
        tokens = (llama_cpp.llama_token * room)()
        count = llama_cpp.llama_tokenize(
            self._file.vocabulary, data, len(data), tokens, room, add_special_tokens, not split_special_tokens
        )
        if count < 0:
            raise ValueError("llama.cpp could not tokenise a text")
        return list(tokens[:count])

    def decode(self, tokens: Sequence[int], clean_up_tokenization_spaces: bool = False) -> str:
        return b"".join(map(self._piece, tokens)).decode(errors="replace")

    def _piece(self, token: int, room: int = 64) -> bytes:
        piece = ctypes.create_string_buffer(room)
        size = llama_cpp.llama_token_to_piece(self._file.vocabulary, token, piece, room, 0, True)
        return piece.raw[:size] if size >= 0 else self._piece(token, -size)

    def get_chat_template(self, tools: object = None) -> str | None:
        return (self._file.metadata("tokenizer.chat_template.tool_use") if tools else None) or self.chat_template

    def apply_chat_template(self, messages: Sequence[Any], *, tokenize: bool, **options: Any) -> str:
        """llama.cpp starts a chat with the first token where the model wants one, whether or not the template does."""
        (chat,), _ = render_jinja_template([messages], bos_token=self.bos_token, eos_token=self.eos_token, **options)
        first = self.bos_token if llama_cpp.llama_vocab_get_add_bos(self._file.vocabulary) else ""
        return first + str(chat).removeprefix(first)
