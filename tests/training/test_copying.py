"""Copying a last digit, for a twin whose replies are known."""

from types import SimpleNamespace

import torch
from tiny_models import tokenizer

from primacy.experiments.twins.training.measures import copied


def test_a_twin_that_copies_is_right_and_one_that_repeats_the_run_is_not():
    tok, read = tokenizer("<s> $A"), []

    def writing(place):
        def twin(input_ids, **_):
            read.append(input_ids.shape[1])
            digit = tok.decode(input_ids[0]).partition("\n")[0].split()[place]
            reply = torch.tensor([tok.encode(f" {digit}", add_special_tokens=False)])
            return SimpleNamespace(logits=torch.nn.functional.one_hot(reply))

        twin.device = "cpu"
        return twin

    assert copied(writing(-1), tok, 50) == [1] * 90 and copied(writing(1), tok, 50) == [0] * 90
    assert set(read) == {49}
