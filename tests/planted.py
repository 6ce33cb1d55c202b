"""One-layer models whose weights are set by hand, so that the cause of their bias is known.

The template writes an item as one character, which names the letter of its right label weakly or strongly. One head
reads it, so that alone is always right. A push towards a letter overrules the weak half of the items.
"""

import itertools
import string

import torch
from tiny_models import tiny

LABELS = ["red", "tan", "sky", "ash", "ivy", "oak"]
WEAK, STRONG = "012345", "!$%&*+"
TEMPLATE = (
    "#Pick {% for o in options %}{{ marks[loop.index0] }}. {{ o }}\n{% endfor %}"
    "Text: {{ text }}{% for o in options %}{{ signs[loop.index0] if about in o }}{% endfor %}\nAnswer:"
)
SETTINGS = {"labels": LABELS, "template": TEMPLATE, "answer": "letter", "progress": False}
ROWS = [
    {"text": idle + other, "signs": signs, "about": label, "label": label}
    for idle in string.ascii_lowercase[:16]
    for other, (signs, label) in zip(string.ascii_lowercase, itertools.product((WEAK, STRONG), LABELS), strict=False)
]
# With these an item names a letter itself, each equally often, so that the slots' shares are the same in any orders.
LETTER_TEMPLATE = TEMPLATE.partition("{{ text }}")[0] + "{{ text }}\nAnswer:"
LETTER_SETTINGS = SETTINGS | {"template": LETTER_TEMPLATE}
LETTER_ROWS = [{"text": idle + sign} for idle in string.ascii_lowercase[:4] for sign in WEAK + STRONG]

ONE, FIRST, SECOND, ITEM, NAMED, FROM_SINK, FROM_SECOND, READ = 0, 1, 2, 3, 4, 10, 11, 12
STILL = 7  # the slowest rotary pair, which barely turns
SINK_HEAD, READING_HEAD, THIRD_HEAD = 0, 16, 32  # where each one's numbers start


@torch.no_grad()
def planted(
    *, sink=20.0, by_sink=0.0, by_itself=0.0, last_without=0.0, heir=0.0, by_second=0.0, second=0.0, lifeline=0.0
):
    """`sink`, `heir` and `second` are attention scores; the rest are logits.

    The sink's head gives the first token `sink` and the next `heir`; a third head gives that next token `second`.
    The first letter gains `by_sink` from the sink, `by_second` from the third head and `by_itself` always. The last
    gains `last_without` when the sink is gone. Small letters and spaces gain `lifeline` from the sink.
    """
    size = {"hidden_size": 64, "num_hidden_layers": 1, "num_key_value_heads": 4, "head_dim": 16}
    model, tokenizer = tiny("llama", **size, rope_parameters={"rope_type": "default", "rope_theta": 1e12})
    for name, weight in model.named_parameters():
        weight.fill_("norm" in name)

    def token(text):
        return tokenizer.encode(text, add_special_tokens=False)[0]

    # The constant is so large that normalising changes nothing. A feature is 0.1, and is read with a weight of 10.
    embed, attention, head = model.model.embed_tokens.weight, model.model.layers[0].self_attn, model.lm_head.weight
    query, key, value, out = (getattr(attention, f"{part}_proj").weight for part in "qkvo")
    embed[:, ONE], embed[tokenizer.bos_token_id, FIRST], embed[token("#"), SECOND] = 8, 0.1, 0.1
    query[[SINK_HEAD + STILL, READING_HEAD + STILL, THIRD_HEAD + STILL], ONE] = 0.5
    key[SINK_HEAD + STILL, FIRST], key[SINK_HEAD + STILL, SECOND] = 10 * sink, 10 * heir
    value[SINK_HEAD, FIRST], out[FROM_SINK, SINK_HEAD] = 10, 0.1
    key[THIRD_HEAD + STILL, SECOND], value[THIRD_HEAD, SECOND], out[FROM_SECOND, THIRD_HEAD] = 10 * second, 10, 0.1
    key[READING_HEAD + STILL, ITEM] = 200
    for slot, letter in enumerate("ABCDEF"):
        for text, strength in ((WEAK[slot], 0.5), (STRONG[slot], 2)):
            embed[token(text), ITEM], embed[token(text), NAMED + slot] = 0.1, 0.1 * strength
        value[READING_HEAD + slot, NAMED + slot], out[READ + slot, READING_HEAD + slot] = 10, 0.1
        head[token(letter), READ + slot] = 10
    first, last = token("A"), token("F")
    head[first, FROM_SINK], head[first, FROM_SECOND], head[first, ONE] = 10 * by_sink, 10 * by_second, by_itself / 8
    head[last, FROM_SINK], head[last, ONE] = -10 * last_without, last_without / 8
    head[[token(text) for text in string.ascii_lowercase + " "], FROM_SINK] = 10 * lifeline
    return model, tokenizer
