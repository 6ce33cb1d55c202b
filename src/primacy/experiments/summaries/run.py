"""Does an article's place in a list change how much of the summary it gets?"""

import hashlib
import itertools
import json
import math
import os
import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import regex

from primacy.data.corpus import encodable
from primacy.data.fields import look_up, text_of
from primacy.data.items import Item, sample_key
from primacy.data.loader import load_table
from primacy.data.rows import TEXT_NAMES, find_column
from primacy.data.words import statements
from primacy.errors import InputError, ModelError, require
from primacy.experiments.kernel import Runner
from primacy.experiments.summaries.options import Embedding, SummariesOptions
from primacy.models.backends import backend_of, open_writer, writer_settings
from primacy.models.base import Answers
from primacy.runs.calls import free, is_blank, written
from primacy.runs.config import RunConfig, versions_for
from primacy.runs.dry_run import DryRun, estimate, fitting
from primacy.runs.executors import Executor
from primacy.runs.folder import SERVED, SOURCES, RunFolder
from primacy.runs.lifecycle import open_run
from primacy.runs.records import Record
from primacy.runs.trials import Job, Prompting, complete_trials, refuse_all_failed, watch
from primacy.tasks.options import read_template
from primacy.tasks.orders import Trial, plan
from primacy.tasks.prompt import Answer, Prompt, ranked
from primacy.tasks.templates import DIRECTIVES, Prompter

if TYPE_CHECKING:
    from primacy.experiments.summaries.bertscore import BertScorer


# Articles to summarise, and the lists that they are dealt into.

# In scripts without spaces, a character counts as a word.
_UNSPACED = r"\p{Line_Break=SA}\p{Unified_Ideograph}\p{InHiragana}\p{InKatakana}\p{InThai}\p{InLao}\p{Tibetan}"
_WORD = regex.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")


@dataclass(frozen=True, kw_only=True)
class Articles:
    name: str
    texts: dict[str, str]  # by the row's number
    column: str
    skipped: dict[str, int]
    notes: tuple[str, ...]

    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(self.texts).encode()).hexdigest()

    def lists(self, size: int, limit: int | None, seed: int) -> list[Item]:
        """Items whose options are row numbers. No article comes twice until all have come once."""
        if (each := len(self.texts) // size) < 1:
            raise InputError(f"{self.name} has {len(self.texts):,} articles, too few for a list of {size}. Give more.")
        decks = (sorted(self.texts, key=lambda row, n=n: sample_key(f"{n} {row}", seed)) for n in itertools.count())  # type: ignore[misc]
        dealt = (tuple(deck[size * hand :][:size]) for deck in decks for hand in range(each))
        return [Item(id=str(n), text="", options=rows) for n, rows in enumerate(itertools.islice(dealt, limit or each))]


def read_articles(source: Any, column: str | None, split: str | None, max_words: int | None) -> Articles:
    table = load_table(source, [column] if column else [], split)
    found = column or find_column(table.columns, "article", *TEXT_NAMES, "story")
    if not found or all(look_up(row.values, found) is None for row in table.rows):
        have = ", ".join(map(str, table.columns[:20]))
        raise InputError(f"{table.where} has no column {column or 'text'!r}. It has: {have}. Name one with --text.")
    rows, skipped, shortened = dict[str, str](), Counter[str](), 0  # by their text
    for number, row in enumerate(table.rows):
        whole = encodable(text_of(look_up(row.values, found), f"{table.at(row)}: {found}"))
        ends = [word.end() for word in itertools.islice(_WORD.finditer(whole), max_words)] if max_words else []
        if not (text := whole[: ends[-1]] if ends else whole) or text in rows:
            skipped["it repeats another" if text else "it is empty"] += 1
        else:
            rows[text], shortened = str(number), shortened + (text != whole)
    cut = (
        f"Every article was held to its first {max_words or 0:,} words, which shortened {shortened:,} of {len(rows):,}."
    )
    texts = {number: text for text, number in rows.items()}
    notes = (*table.notes, *[cut] * bool(max_words))
    return Articles(name=table.name, texts=texts, column=found, skipped=dict(skipped), notes=notes)


MAX_SUMMARIES = 20_000
SUMMARY_TOKENS = 256  # for a local model
SCORING = {"scoring": 2}  # goes up when the same summary would get other scores
TEMPLATE = (
    "{% for option in options %}Article {{ loop.index }}: {{ option }}\n\n{% endfor %}"
    "Write one short summary of all the articles above.{{ text }}\nSummary:"
)


def run_summaries(options: SummariesOptions, runner: Runner) -> DryRun | None:
    data, model, (name, template) = options.data, options.model, read_template(options.template)
    source = read_articles(data, options.text, options.split, options.max_words)
    if (options.limit or len(source.texts) // options.articles) * options.orders > MAX_SUMMARIES:
        raise InputError(f"That is over {MAX_SUMMARIES:,} summaries. Lower --limit or --orders.")
    items, template = source.lists(options.articles, options.limit, options.seed), template or TEMPLATE
    Prompter(template, name=name).check(items[0], has_text=True)
    how = writer_settings(model, dict(options), SUMMARY_TOKENS)
    if "device" not in backend_of(model).settings:  # it is then the encoder's alone
        how.pop("device", None)
    opened, encoder = open_writer(model, how), os.fspath(options.encoder)
    prompter = Prompter(template, name=name, specials=opened.style.specials)
    trials = plan(items, shared=False, **options.model_dump(include={"design", "orders", "seed"}))
    prompts = {directive: partial(_prompt, prompter, source, directive) for directive in ("", *options.directives)}
    if len({make(trials[0]).text for make in prompts.values()}) < len(prompts):
        raise InputError(f"{name} has no place for a directive. Put {{{{ text }}}} where that sentence should go.")
    remedy = "Shorten the articles with --max-words, or lower --articles"
    checked = fitting(opened, trials, [*prompts.values()], source.name, remedy, skip=options.skip_unfit)
    if options.dry_run:
        return estimate(opened, checked.trials, [*prompts.values()], options.orders)
    for package in ("torch", "transformers"):
        require(package, extra="local", purpose="BERTScore")
    from primacy.experiments.summaries.bertscore import BertScorer

    with tempfile.TemporaryDirectory(prefix="primacy-") as store:
        scorer = BertScorer(encoder, options.layer, options.device, Path(store))
        config = RunConfig(
            command="summaries",
            data=source.name,
            data_hash=source.fingerprint(),
            model=opened.identity(),
            template=template,
            settings=options.model_dump(include={"articles", "max_words", "embed"})
            | {"encoder": Path(encoder).name, "encoder_revision": scorer.revision, "layer": scorer.layer},
            planned=len(checked.trials),
            columns={"text": source.column},
            skipped=source.skipped | checked.skipped,
            notes=(*source.notes, *checked.cautions),
            example_prompt=opened.shown(prompts[""](checked.trials[0])),
            observed={"directives": [*options.directives]},
            versions=versions_for(opened, "torch", "transformers"),
            **options.model_dump(include={"design", "orders", "seed", "limit"}),
        )
        work = _Summariser(source, Job(opened, model, how), runner.executor, scorer, options.embed)
        with runner.open(config) as folder:
            used = dict.fromkeys(row for item in items for row in item.options)
            folder.write(SOURCES, (json.dumps({"article": row, "text": source.texts[row]}) + "\n" for row in used))
            for directive, prompt in prompts.items():
                arm, own = _arm(folder, config, directive) if directive else (folder, config)
                with open_run(arm, own) if directive else nullcontext():
                    work.score_again(arm)
                    run = complete_trials(
                        arm, checked.trials, work.job, partial(work.answer, prompt), runner.progress()
                    )
                refuse_all_failed(run.records, arm.path, free_text=True)
    return None


def _prompt(prompter: Prompter, source: Articles, directive: str, trial: Trial) -> Prompt:
    words = " " + DIRECTIVES[directive].replace("option", "article") if directive else ""
    item = Item(id=trial.item.id, text=words, options=tuple(source.texts[row] for row in trial.item.options))
    return free(prompter(item, trial.order))


def _arm(folder: RunFolder, config: RunConfig, directive: str) -> tuple[RunFolder, RunConfig]:
    """Its answers must come from the model that gave the plain ones."""
    served = {name: value for name, value in folder.config().observed.items() if name == SERVED}
    changes = {"settings": config.settings | {"directive": directive}, "observed": served}
    return folder.arm(directive), config.model_copy(update=changes)


@dataclass
class _Summariser:
    source: Articles
    job: Job
    executor: Executor
    scorer: "BertScorer"
    embed: Embedding

    def answer(self, prompt: Prompting, trials: Sequence[Trial]) -> Answers:
        return watch(self._answer(prompt, trials), free_text=True)

    def score_again(self, folder: RunFolder) -> None:
        """Stored summaries that an earlier rule scored, so that a run never mixes two. It costs no call."""
        config = folder.config()
        if SCORING.items() <= config.observed.items():
            return
        records = list(folder.records())
        count = 1 + max((int(record.item) for record in records), default=0)
        lists = self.source.lists(int(str(config.settings["articles"])), count, config.seed)
        folder.write_records([self._scored_again(record, lists[int(record.item)]) for record in records])
        folder.observe(SCORING)

    def _scored_again(self, record: Record, item: Item) -> Record:
        if is_blank(self.job.opened, record.reply, record.status):
            return replace(record, status="error", error="The reply was empty.")
        if not record.scores:
            return record
        answer = self._score(item, Answer(status="cut_off" if record.truncated else "ok", reply=record.reply))
        return replace(record, status=answer.status, choice=answer.choice, scores=answer.scores)

    def _answer(self, prompt: Prompting, trials: Sequence[Trial]) -> Answers:
        _ = self.scorer.model  # so that no call is paid for if it cannot be loaded
        with closing(self.executor.answer(self.job, trials, prompt, shared=False)) as answers:
            for index, answer in answers:
                yield index, self._score(trials[index].item, answer)

    def _score(self, item: Item, answer: Answer) -> Answer:
        """An empty summary is missing. It would score every article alike."""
        summary, articles = written(answer), (self.source.texts[row] for row in item.options)
        # An encoder that reads a summary whole matches its first sentences best, which would pass for primacy.
        parts = statements(summary) if self.embed == "sentences" else [summary]
        scores = tuple(round(self.scorer.score(parts, text)[2], 6) for text in articles) if any(parts) else ()
        if not any(scores):
            return replace(answer, status="unparsed" if answer.status == "ok" else answer.status)
        if not all(map(math.isfinite, scores)):
            raise ModelError("A BERTScore is not a number (NaN). Try another --encoder, or --device cpu.")
        best = ranked(scores, len(scores), kept=None)
        return replace(
            answer, status=best.status, choice=best.choice, scores=scores, truncated=answer.status == "cut_off"
        )
