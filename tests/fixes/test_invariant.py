"""The order-invariant attentions, against stock models that are given the masks and positions by hand."""

import itertools
import random
from dataclasses import replace

import pytest
import torch
from choosers import LABELS
from contests import bench
from tiny_models import tiny

import primacy
from primacy.experiments.fix.remedies.one_call import NoFix, RotorAttention, SetAttention

HEAD, TAIL = "Pick", "\nText: hello\nAnswer:"
TEMPLATE = HEAD + "|{{ options | join('|') }}\nText: {{ text }}\nAnswer:"


def scored(fix, model, labels=LABELS, seed=0):
    """The labels as shown, and each one's score."""
    asker, (item,) = bench([{"text": "hello"}], model, labels=labels, template=TEMPLATE, seed=seed)
    case = asker.case(item, 0)
    (ask,) = next(fix.decide(case))
    (call,) = asker._call([(case, replace(ask, scores=True))], watched=False)
    return [labels[option] for option in ask.order], dict(zip(labels, call.answer.logprobs, strict=True))


def pieces(model, shown, label):
    """The prompt and answer as tokens; the indexes of the start, of each option and of the rest; the answer."""
    network, tokenizer = model
    seq2seq = network.config.is_encoder_decoder
    texts = [HEAD, *(f"|{option}" for option in shown), TAIL + ("</s>" if seq2seq else f" {label}\n")]
    parts = [tokenizer.encode(text, add_special_tokens=not seq2seq and text == HEAD) for text in texts]
    edges = [0, *itertools.accumulate(map(len, parts))]
    head, *options, tail = (list(range(*pair)) for pair in itertools.pairwise(edges))
    answer = tokenizer.encode(label) if seq2seq else tokenizer.encode(f" {label}\n", add_special_tokens=False)
    return torch.tensor([[*itertools.chain(*parts)]]), head, options, tail, answer


def as_a_set(head, options, tail):
    """Each token's position, and a mask under which no option sees another."""
    after = len(head) + max(map(len, options))
    positions = [
        *head,
        *(len(head) + n for option in options for n in range(len(option))),
        *range(after, after + len(tail)),
    ]
    mask = torch.zeros(len(positions), len(positions))
    for queries, keys in itertools.permutations(options, 2):
        mask[queries[0] : queries[-1] + 1, keys[0] : keys[-1] + 1] = -1e9
    return torch.tensor(positions), mask


def rotated(head, options, tail, last):
    return [*head, *itertools.chain(*options[last + 1 :], *options[: last + 1]), *tail]


def total(logits, answer):
    return float(logits.log_softmax(-1)[range(len(answer)), answer].sum())


@pytest.mark.parametrize(
    ("fix", "family"),
    [(SetAttention(), family) for family in ("llama", "gpt2", "gpt_neox", "t5")]
    + [(RotorAttention(), family) for family in ("llama", "gpt_neox", "t5")],
)
def test_scores_are_the_same_under_any_order(fix, family):
    model = tiny(family)
    lists = [random.Random(seed).sample(LABELS, len(LABELS)) for seed in range(4)]
    first, *others = (scored(fix, model, labels, seed)[1] for seed, labels in enumerate(lists))
    assert all(other == pytest.approx(first, abs=1e-4) for other in others)
    plain = [scored(NoFix(), model, labels, seed)[1] for seed, labels in enumerate(lists[:2])]
    assert plain[0] != pytest.approx(plain[1], abs=1e-3)


@pytest.mark.parametrize("family", ["llama", "gpt2"])
@torch.no_grad()
def test_set_attention_in_a_decoder(family):
    model = tiny(family)
    shown, actual = scored(SetAttention(), model)
    for label in LABELS[:2]:
        tokens, *layout, answer = pieces(model, shown, label)
        positions, mask = as_a_set(*layout)
        mask += torch.full_like(mask, -1e9).triu(1)
        logits = model[0](tokens, attention_mask=mask[None, None], position_ids=positions[None]).logits[0]
        assert actual[label] == pytest.approx(total(logits[-len(answer) - 1 : -1], answer), abs=1e-4)


@torch.no_grad()
def test_rotor_attention_gives_each_option_the_state_it_would_have_in_last_place():
    model = network, _ = tiny()  # with two layers, only the first one's states of the options reach the answer
    shown, actual = scored(RotorAttention(), model)
    tokens, head, options, tail, answer = pieces(model, shown, LABELS[0])
    states = network(tokens, output_hidden_states=True).hidden_states[1].clone()
    for last, option in enumerate(options):
        turned = network(tokens[:, rotated(head, options, [], last)], output_hidden_states=True).hidden_states[1]
        states[:, option] = turned[:, -len(option) :]
    network.model.layers[0].register_forward_hook(lambda *_: states)
    logits = network(tokens).logits[0]
    assert actual[LABELS[0]] == pytest.approx(total(logits[tail[-len(answer) - 1] : -1], answer), abs=1e-4)


@pytest.mark.parametrize("fix", [SetAttention(), RotorAttention()])
@torch.no_grad()
def test_both_attentions_in_an_encoder(fix):
    model = network, _ = tiny("t5")
    shown, actual = scored(fix, model)
    tokens, head, options, tail, answer = pieces(model, shown, LABELS[0])
    positions, mask = as_a_set(head, options, tail)
    offsets = positions - positions[:, None]
    if isinstance(fix, RotorAttention):
        positions = torch.arange(len(positions))
        offsets, mask = positions - positions[:, None], 0
        for last, option in enumerate(options):
            turned = torch.tensor(rotated(head, options, tail, last)).argsort()
            offsets[option] = turned - turned[option, None]
    layer = network.encoder.block[0].layer[0].SelfAttention
    bias = layer.relative_attention_bias(layer._relative_position_bucket(offsets)).permute(2, 0, 1) + mask
    layer.compute_bias = lambda *_, **__: bias[None]
    logits = network(input_ids=tokens, labels=torch.tensor([answer])).logits[0]
    assert actual[LABELS[0]] == pytest.approx(total(logits, answer), abs=1e-4)


@pytest.mark.parametrize(
    ("fix", "family", "reason"),
    [
        (RotorAttention(), "gpt2", "rotary"),
        (SetAttention(), "mistral", "window"),
        (SetAttention(), "bloom", "fast path"),
    ],
)
def test_a_model_that_cannot_be_made_invariant_says_why(fix, family, reason):
    with pytest.raises(primacy.NotApplicableError, match=reason):
        scored(fix, tiny(family))
