"""Measure a twin directly: its loss and sinks, its progress in training, its recall and its copying."""

from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import GenerationConfig

from primacy.attention.editor import Editor
from primacy.attention.edits import parse_edits
from primacy.attention.hooks import editing
from primacy.attention.recorder import Recorder
from primacy.experiments.probe.questions import digit_pairs
from primacy.experiments.twins.episodes import copying, episode, held_out, listing, question, recalling, words_of
from primacy.experiments.twins.figures import TrackPoint
from primacy.experiments.twins.recipes import Recipe
from primacy.experiments.twins.training.corpus import Tokenised
from primacy.models.local.inspection import PASSAGE_TOKENS, idle_editor, recorded_pass, sink_weights
from primacy.stats.paired import item_mean, plain_mean
from primacy.stats.sinks import sinks_of
from primacy.stats.slots import third_weights
from primacy.stats.trials import Floats, Ints

MOST_TOKENS = 1024  # read at once

PASSAGES, EPISODES, OPTIONS, ROWS = 32, 48, 4, 32  # for tracking; the last at once

LISTS, RECALL_ROWS = 200, 25  # for recall; the last at once
DROPOUT = "dropout:rate=0.5,layers=sink"


class LossesAndSinks(NamedTuple):
    losses: Floats  # [rows, tokens - 1], in nats
    first: Floats  # [rows]: the share of heads with a sink at the first position,
    anywhere: Floats  # and at any


@torch.no_grad()
def losses_and_sinks(model: Any, rows: Ints) -> LossesAndSinks:
    """A decoder's loss and sink rates on rows of tokens, whatever its family."""
    losses, means = [], []
    for tokens in torch.tensor(rows, dtype=torch.long, device=model.device).split(MOST_TOKENS // rows.shape[1] or 1):
        logits = recorded_pass(model, model, idle_editor(model), recorder := Recorder(), input_ids=tokens).logits
        targets = tokens[:, 1:].to(logits.device)
        losses.append(torch.nn.functional.cross_entropy(logits[:, :-1].float().mT, targets, reduction="none").cpu())
        means.append(recorder.means())
    sinks = sinks_of(torch.cat(means).double().numpy(), causal=True)
    return LossesAndSinks(
        torch.cat(losses).double().numpy(), sinks[..., 0].mean((1, 2)), np.mean(sinks.any(-1), (1, 2))
    )


class Tracker:
    """A quick look at a twin during training: its loss, sink rate, accuracy and shift on held-out text.

    An option is scored by its first token alone, which takes one pass. Each episode is shown in every rotation.
    """

    def __init__(self, recipe: Recipe, data: Tokenised, lead: list[int]) -> None:
        self._data, self._lead, self._options = data, lead, min(OPTIONS, recipe.options)
        text, length = self._encode(data.held_out), PASSAGE_TOKENS - len(lead)
        starts = np.linspace(0, len(text) // length - 1, min(PASSAGES, len(text) // length)).astype(int) * length
        self._passages = np.array([lead + text[start : start + length] for start in starts])
        words, rng = words_of(data.held_out), np.random.default_rng(0)
        self._episodes = [
            [held_out(words, rng, fitting, self._options, *recipe.sizes) for _ in range(EPISODES)] for fitting in (1, 2)
        ]

    def __call__(self, twin: Any, step: int) -> TrackPoint:
        measured, (single, several) = (
            losses_and_sinks(twin, self._passages),
            (self._picks(twin, episodes) for episodes in self._episodes),
        )
        first, _, last = third_weights(self._options)
        slots = np.stack([np.roll(several[:, turn], turn, axis=1) for turn in range(self._options)], 1)
        return TrackPoint(
            step=step,
            loss=plain_mean(measured.losses[:, len(self._lead) :].mean(1)),
            sink_rate=item_mean(measured.first),
            accuracy=item_mean(single[..., 0].mean(1)),
            shift=item_mean(slots.mean(1) @ (first - last), (-1, 1)),
        )

    def _picks(self, twin: Any, episodes: list[tuple[list[str], str]]) -> Floats:
        """[episodes, rotations, options]: the choice, shared among options that tie."""
        prompts, firsts = [], []
        for options, message in episodes:
            for turn in range(self._options):
                prompts.append(
                    self._lead + self._encode(listing(options[-turn:] + options[:-turn]) + question(message))
                )
                firsts.append([self._encode(f" {option}")[0] for option in options])
        logits = []
        for start in range(0, len(prompts), ROWS):
            rows = [torch.tensor(prompt) for prompt in prompts[start : start + ROWS]]
            padded = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True).to(twin.device)
            states = twin.model(input_ids=padded, use_cache=False).last_hidden_state
            ends = twin.lm_head(states[range(len(rows)), [len(row) - 1 for row in rows]]).float().cpu()
            logits.append(ends.gather(1, torch.tensor(firsts[start : start + ROWS])))
        scores = torch.cat(logits).nan_to_num().numpy().reshape(len(episodes), self._options, self._options)
        best = scores == scores.max(-1, keepdims=True)
        return np.asarray(best / best.sum(-1, keepdims=True))

    def _encode(self, text: str) -> list[int]:
        return list(self._data.tokenizer.encode(text, add_special_tokens=False).ids)


@torch.no_grad()
def recalled(twin: Any, tokenizer: Any, text: str, length: int, seed: int, *, span: bool, dropout: bool) -> list[str]:
    """For each held-out list, a 1 for each slot whose word is in the greedy reply's first line, else a 0.

    A running span asks for the last half. Raises `NotApplicableError` for dropout in a twin without sink layers.
    """
    editor = Editor(parse_edits(DROPOUT), twin, lambda: sink_weights(twin, tokenizer)) if dropout else None
    words, rng, marks = words_of(text), np.random.default_rng(seed), []
    lists = [episode(words, rng, length, 1, 4).options for _ in range(LISTS)]
    for batch in (lists[start : start + RECALL_ROWS] for start in range(0, LISTS, RECALL_ROWS)):
        prompts, answers = zip(*(recalling(listed, length // 2 if span else None) for listed in batch), strict=True)
        texts = [piece.text for piece in prompts]
        inputs = tokenizer(texts, padding=True, padding_side="left", split_special_tokens=True, return_tensors="pt")
        room = max(len(tokenizer.encode(piece.text)) for piece in answers)
        greedy = GenerationConfig(max_new_tokens=room, do_sample=False, pad_token_id=tokenizer.pad_token_id)
        tokens, mask = inputs.input_ids.to(twin.device), inputs.attention_mask.to(twin.device)
        with editing(twin, editor) if editor else nullcontext():
            output = twin.generate(tokens, attention_mask=mask, generation_config=greedy)
        for listed, reply in zip(batch, tokenizer.batch_decode(output[:, tokens.shape[1] :]), strict=True):
            written = reply.partition("\n")[0].split()
            marks.append("".join(str(int(word in written)) for word in listed))
    return marks


@torch.no_grad()
def copied(twin: Any, tokenizer: Any, tokens: int) -> list[float]:
    """Whether a twin can copy the last digit of a run, asked as in its training rows.

    For each pair of digits, 1 if the greedy reply is the odd one that ends the longest run within so many tokens.
    """
    hits = []
    for usual, odd in digit_pairs(0):

        def row(length: int, usual: int = usual, odd: int = odd) -> tuple[list[int], list[int]]:
            asked, answer = copying([usual] * length + [odd], last=True)
            return tokenizer.encode(asked.text), tokenizer.encode(answer.text.rstrip(), add_special_tokens=False)

        short, longer = (sum(map(len, row(length))) for length in (1, 2))
        prompt, answer = row(1 + (tokens - short) // (longer - short))
        inputs = torch.tensor([prompt + answer[:-1]], device=twin.device)
        logits = twin(input_ids=inputs, use_cache=False, logits_to_keep=len(answer)).logits
        hits.append(float(logits[0].argmax(-1).tolist() == answer))
    return hits
