"""The cases of limits.py. Each writes an input of some size into the working folder, and has primacy use it.

The sizes are those of docs/reference/limits.md, written out again, so that a limit that moves away from it is caught.
"""

import gzip
import json
import random
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import primacy
from primacy.data.loader import load_dataset


class Case(NamedTuple):
    run: Callable[[int], object]
    edge: int  # the largest size that must work; 0 where none of this kind can
    past: list[int]


CASES: dict[str, Case] = {}
LISTED = "{{ text }}\n{{ options | join('\n') }}"
QUIET: dict[str, Any] = {"concurrency": 1, "progress": False, "out": "run"}


def case(edge: int, *past: int) -> Callable[[Callable[[int], object]], None]:
    return lambda run: CASES.update({run.__name__.replace("_", "-"): Case(run, edge, list(past))})


def written(name: str, pieces: Iterable[str]) -> str:
    with Path(name).open("w", encoding="utf-8") as file:
        file.writelines(pieces)
    return name


def messages(count: int, labels: int = 4) -> str:
    written("labels.txt", (f"label {number}\n" for number in range(labels)))
    rows = (f"message {number},label {number % labels}\n" for number in range(count))
    return written("messages.csv", (line for part in (["text,label\n"], rows) for line in part))


def last_option(prompt: str) -> str:
    return prompt.rpartition("\n")[2]


def audit(data: Any, **settings: Any) -> Any:
    return primacy.audit(data, last_option, **QUIET | {"template": LISTED, "repeats": 1} | settings)


def audit_and_resume(items: int, labels: int) -> None:
    """Reading the records back takes more memory than making them."""
    for _ in range(2):
        audit(messages(items, labels), labels="labels.txt")


def prose(characters: int) -> str:
    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 8))) for _ in range(2000)]
    lines = [" ".join(rng.choices(words, k=40))[:99] + "\n" for _ in range(1000)]
    return written(
        "prose.txt", (lines[start // 100 % 1000][: characters - start] for start in range(0, characters, 100))
    )


def tiny_model(*, encoder: bool = False) -> str:
    """One narrow layer over bytes, with room for any text, so that the memory is primacy's and not the model's."""
    import tokenizers
    import transformers

    alphabet = ["<s>", *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    backend = tokenizers.Tokenizer(tokenizers.models.BPE({token: at for at, token in enumerate(alphabet)}, []))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    special = dict.fromkeys(["cls_token", "sep_token", "pad_token"] if encoder else ["eos_token"], "<s>")
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **special).save_pretrained("tiny")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.LlamaConfig(vocab_size=257, max_position_embeddings=2**20, eos_token_id=0, **sizes)
    bert = transformers.BertConfig(vocab_size=257, **sizes)
    (transformers.BertModel(bert) if encoder else transformers.LlamaForCausalLM(config)).save_pretrained("tiny")
    return "tiny"


# Data


@case(1_000_000, 1_000_001)
def rows(size: int) -> None:
    audit(messages(size), limit=8)


@case(380_000_000, 2_000_000_000)
def table_bytes(size: int) -> None:
    lines = (f"{number} {'word ' * 19_990},label {number % 4}\n" for number in range(min(size // 100_000, 5000)))
    load_dataset(written("wide.csv", (line for part in (["text,label\n"], lines) for line in part)))


@case(10_000_000, 10_000_100, 200_000_000)
def csv_row(size: int) -> None:
    load_dataset(written("cell.csv", ["text,label\n", "word " * (size // 5 - 1), ",yes\n", "hello,no\n"]))


@case(10_000_000, 10_000_100)
def json_line(size: int) -> None:
    texts = {"yes": "word " * (size // 5 - 10), "no": "hello"}
    load_dataset(written("cell.jsonl", (json.dumps({"text": texts[label], "label": label}) + "\n" for label in texts)))


@case(150_000_000, 300_000_000)
def json_document(size: int) -> None:
    records = (f'{{"text": "{n} {"word " * 1994}", "label": "label {n % 4}"}},\n' for n in range(size // 10_000))
    load_dataset(written("all.json", (line for part in (["[\n"], records, ["]"]) for line in part)))


@case(16_384, 16_385)
def columns(size: int) -> None:
    header = ",".join(["text", "label", *(f"note {number}" for number in range(size - 2))])
    load_dataset(written("wide.csv", [header, *(f"\nmessage,{label}" + ",1" * (size - 2) for label in ("yes", "no"))]))


@case(100, 102, 100_000)
def nesting(size: int) -> None:
    deep = "[" * size + "]" * size
    load_dataset(written("deep.jsonl", (f'{{"text": "a", "label": "{name}", "more": {deep}}}\n' for name in "xy")))


@case(0, 2_000_000_000)
def swelling_gzip(size: int) -> None:
    Path("line.csv.gz").write_bytes(gzip.compress(b"text,label\n") + gzip.compress(b"x" * 10**7) * (size // 10**7))
    load_dataset("line.csv.gz")


@case(0, 4_000_000_000)
def swelling_parquet(size: int) -> None:
    import pyarrow
    import pyarrow.parquet

    texts = pyarrow.DictionaryArray.from_arrays([0] * (size // 10**6), ["x" * 10**6])
    table = pyarrow.table({"text": texts, "label": ["yes", "no"] * (len(texts) // 2)})
    pyarrow.parquet.write_table(table, "small.parquet", compression="zstd", store_schema=False)
    load_dataset("small.parquet")


@case(0, 1_048_576)
def far_cell(size: int) -> None:
    import openpyxl

    book = openpyxl.Workbook()
    for row in (["text", "label"], ["hello", "yes"], ["goodbye", "no"]):
        book.active.append(row)
    book.active[f"BZ{size}"] = "stray"
    book.save("sparse.xlsx")
    load_dataset("sparse.xlsx")


# Replies


@case(20_000_000, 20_000_001)
def reply(size: int) -> None:
    answer = "\nAnswer: label 1"
    text = ("label 2 or " * (size // 10))[: size - len(answer)] + answer
    primacy.audit(messages(8), lambda prompt: text, template=LISTED, repeats=1, **QUIET)


@case(0, 81)
def runaway_pattern(size: int) -> None:
    primacy.audit(messages(8), lambda prompt: "a" * (size - 1) + "!", reader=r"^(a|aa)+$", template=LISTED, **QUIET)


# Audits


@case(500_000, 500_002)
def trials(size: int) -> None:
    audit_and_resume(size // 2, 4)


@case(0, 10**12)
def orders(size: int) -> None:
    audit(messages(8, 40), labels="labels.txt", orders=size)


@case(10_000_000, 10_000_200)
def slots(size: int) -> None:
    audit_and_resume(size // 200, 100)


@case(10_000_000, 10_020_000)
def slots_in_long_lists(size: int) -> None:
    audit_and_resume(size // 20_000, 10_000)


@case(10_000, 10_001, 1_000_000)
def labels(size: int) -> None:
    audit(messages(8, size), labels="labels.txt")


@case(10_000, 10_001)
def labels_in_a_contest(size: int) -> None:
    primacy.fix(messages(24, size), last_option, labels="labels.txt", template=LISTED, **QUIET)


@case(10_000, 10_001, 100_000)
def judge(size: int) -> None:
    rows = ({"question": f"Question {row}", "options": [f"reply {n}" for n in range(size)]} for row in range(8))
    data = written("replies.jsonl", (json.dumps(row) + "\n" for row in rows))
    primacy.audit(data, lambda prompt: "A", judge=True, **QUIET)


@case(1000, 1001)
def concurrency(size: int) -> None:
    audit(messages(1000), concurrency=size)


# Templates and files of settings


@case(10 * 2**20, 10 * 2**20 + 1)
def template_bytes(size: int) -> None:
    audit(messages(8), template=written("prompt.jinja", ["x" * (size - len(LISTED)), LISTED]))


@case(20_000, 20_100, 2_000_000)
def template_signs(size: int) -> None:
    audit(messages(8), template="{{ text }}" * (size // 3 - 5) + LISTED)


@case(20_000_000, 20_000_001, 2_000_000_000)
def prompt(size: int) -> None:
    rest = len("message 0" + "\nlabel 0" * 4)
    audit(messages(8), template=f"{{{{ 'x' * {size - rest} }}}}{LISTED}")


@case(100, 100_000)
def template_loops(size: int) -> None:
    audit(messages(8), template=f"{{% for a in range({size}) %}}" * 2 + "{% endfor %}" * 2 + LISTED)


@case(20, 21, 25, 1000)
def template_nesting(size: int) -> None:
    audit(messages(8), template="{% for a in [1] %}" * size + "{% endfor %}" * size + LISTED)


def study_file(text: str) -> None:
    head = f"models: [tiny]\ndata: [{messages(8)}]\n"
    costs = primacy.study(written("study.yaml", [head, text]), dry_run=True)
    assert not any(cost.error for cost in costs), costs


@case(2**20, 2**20 + 1)
def settings_bytes(size: int) -> None:
    tiny_model()
    study_file("name: " + "x" * (size - len("models: [tiny]\ndata: [messages.csv]\nname: ")))


@case(0, 90_000)
def settings_keys(size: int) -> None:
    study_file("".join(f"k{number}: 1\n" for number in range(size)))


@case(0, 10**12)
def settings_aliases(size: int) -> None:
    """Each line holds the one before ten times."""
    lines = (f"- &n{depth + 1} [{', '.join([f'*n{depth}'] * 10)}]\n" for depth in range(len(str(size)) - 1))
    study_file("name:\n- &n0 x\n" + "".join(lines))


@case(1000, 1100)
def cells(size: int) -> None:
    models = [{"model": last_option, "name": f"model {number}"} for number in range(size // 100)]
    data = [{"data": messages(8), "name": f"data {number}"} for number in range(100)]
    shared = {"template": LISTED, "concurrency": 1, "repeats": 1}
    primacy.study({"models": models, "data": data, "settings": shared}, progress=False, out="run")


# Passages and summaries


@case(10_000, 10_001)
def depth_length(size: int) -> None:
    primacy.depth("key-value", lambda prompt: "none", lengths=size, limit=8, **QUIET)


@case(500_000, 500_100)
def depth_passages(size: int) -> None:
    primacy.depth("facts", lambda prompt: "none", lengths=100, limit=size // 100, tactics="plain", **QUIET)


def summarise(articles: int, lists: int) -> None:
    texts = [f"Report {number} is in." for number in range(1000)]
    settings = {"articles": articles, "limit": lists, "encoder": tiny_model(encoder=True), "layer": 1}
    primacy.summaries(texts, lambda prompt: "Reports are in.", **settings, **QUIET)


@case(200, 201)
def articles(size: int) -> None:
    summarise(size, 4)


@case(20_000, 20_002)
def summaries(size: int) -> None:
    summarise(5, size // 2)


# Graphs


@case(2**17, 2**17 + 1)
def nodes(size: int) -> None:
    primacy.graph("fs", nodes=size, layers=160)


@case(2**24, 2**25)
def edges(size: int) -> None:
    primacy.graph("random:degree=1024", nodes=size // 1026)


@case(2**24, 2**25)
def expander_edges(size: int) -> None:
    primacy.graph("expander:degree=1024", nodes=size // 1026)


@case(256, 257)
def schedule(size: int) -> None:
    primacy.graph("+".join(["fs", "window"][layer % 2] for layer in range(size)))


@case(2**15, 2**15 + 1)
def own_graph(size: int) -> None:
    from primacy.graphs.patterns import Function, StoredPattern, tabulated

    StoredPattern(tabulated(Function(lambda query, key: (query - key) % 7 == 1, "own"), size), size)


# Probes and running text


@case(2**17, 2**17 + 1)
def probe_length(size: int) -> None:
    primacy.probe("copy,count", lambda prompt: "1", lengths=size, **QUIET)


@case(5000, 5001)
def probe_samples(size: int) -> None:
    primacy.probe("copy,count", lambda prompt: "1", limit=size, **QUIET)


@case(2048, 2049)
def probe_tokens(size: int) -> None:
    primacy.probe("squashing,mixing,rope", tiny_model(), tokens=size, limit=2, corpus=prose(20_000), progress=False)


@case(2**14, 2**14 + 1)
def sink_tokens(size: int) -> None:
    primacy.sinks(tiny_model(), prose(2 * size + 1000), tokens=size, stream=0, limit=1, progress=False)


@case(2**17, 2**17 + 1)
def sink_stream(size: int) -> None:
    primacy.sinks(tiny_model(), prose(2 * size), stream=size, limit=1, progress=False)


@case(2**26, 2**26 + 1)
def running_text(size: int) -> None:
    primacy.sinks(tiny_model(), prose(size), limit=8, progress=False)
