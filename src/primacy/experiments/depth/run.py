"""Does it matter where in a long prompt the passage with the answer lies, and which layout helps?"""

import itertools
import json
import logging
import os
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from primacy.data.items import Item
from primacy.data.questions import Question, Questions, read_questions
from primacy.errors import InputError
from primacy.experiments.depth import tactics
from primacy.experiments.depth.options import DepthOptions, QuestionOptions
from primacy.experiments.depth.questions import KINDS, Sample, asked_once, fitting, generated, sample
from primacy.experiments.depth.tactics import TACTICS, DepthPrompter, Tactic
from primacy.experiments.kernel import Runner
from primacy.models.backends import backend_of, open_writer, writer_settings
from primacy.render.terminal import calls_progress
from primacy.runs.calls import Calls
from primacy.runs.config import RunConfig, versions_for
from primacy.runs.dry_run import DryRun
from primacy.runs.folder import MEASURES, SOURCES, RunFolder
from primacy.runs.lifecycle import folder_for
from primacy.runs.trials import refuse_all_failed
from primacy.tasks.builtin import PASSAGES
from primacy.tasks.options import read_template
from primacy.tasks.templates import Prompter

log = logging.getLogger("primacy")

LENGTHS, QUESTIONS = (5, 10, 20), 100
MAX_PASSAGES = 500_000  # in all the questions that are made up
REPLY_TOKENS = 24  # for a local model, beside a token for each character of the answer


def run_depth(options: DepthOptions, runner: Runner) -> DryRun | None:
    data, model, (name, template) = options.data, options.model, read_template(options.template)
    source, lengths = _read(options)
    template = template or (tactics.PAIRS if source.pairs else PASSAGES)
    skipped, made_up = Counter(source.skipped), _is_generated(data)
    asked = sample(source, lengths, options.limit, None if made_up else options.seed, skipped)
    first = asked[lengths[-1]][0]
    item = Item(id=first.id, text=first.text, options=(first.gold, *first.others), row=first.row)
    among = [replace(item, text=question.text, row=question.row) for question in asked[lengths[-1]]]
    Prompter(template, name=name).check(item, has_text=True, among=among)
    longest = max(min(map(len, question.answers)) for question in source.questions)
    opened = open_writer(model, writer_settings(model, dict(options), REPLY_TOKENS + min(longest, 40)))
    prompter = Prompter(template, name=name, specials=opened.style.specials)
    chosen = [tactic for tactic in TACTICS if tactic in ("plain", *options.tactics)]
    placing = DepthPrompter(
        model=opened, prompter=prompter, depths=options.depths, chunk=options.chunk, seed=options.seed
    )
    asked = fitting(placing, asked, chosen, source.name, options.skip_unfit, skipped)
    questions, example = asked_once(asked), placing.prompts(asked[lengths[0]][0], "plain", lengths[0])[0]
    if options.dry_run:
        sizes = [opened.length(prompt) for prompt in placing.planned(asked, chosen)]
        return DryRun(
            prompt=opened.shown(example),
            items=len(questions),
            calls=len(sizes),
            prompt_tokens=sum(sizes),
            tokens_exact=backend_of(opened).counts_tokens and "running-summary" not in chosen,
            options=lengths[-1],
            detectable_share=None,
        )
    config = RunConfig(
        command="depth",
        data=source.name,
        data_hash=source.name if made_up else source.fingerprint(prompter.columns(item)),
        model=opened.identity(),
        template=template,
        # Like the limit, depths beyond the shortest list's only add prompts to a run.
        settings={"lengths": [*lengths], "depths": min(options.depths, *lengths), "chunk": options.chunk},
        seed=options.seed,
        limit=options.limit,
        planned=2 * len(questions) + len(chosen) * sum(len(own) * min(options.depths, n) for n, own in asked.items()),
        columns=dict(source.columns),
        skipped=+skipped,
        notes=(*source.notes, *opened.cautions()),
        example_prompt=opened.shown(example),
        observed={"ranking": source.ranking},
        versions=versions_for(opened),
    )
    folder, calls = depth_folder(config, options.out), Calls()
    if source.ranking == "order" and folder.holds_a_run() and folder.config().observed.get("ranking") == "words":
        # A run goes on with the ranking that it began with, since its prompts were paid for.
        asked = {length: [replace(question, ranking=()) for question in own] for length, own in asked.items()}
        config = config.model_copy(update={"observed": {"ranking": "words"}})
    config = config.model_copy(update={"notes": (*config.notes, *_ranking_note(asked, chosen))})
    with runner.open(config, folder):
        folder.write(SOURCES, (_source_line(question, lengths[-1]) for question in questions))
        log.info(f"{len(questions):,} questions from {source.name}, {config.planned:,} trials in {folder.path}")
        with calls.opened(folder), calls_progress(calls, show=options.progress) as doing:
            doing("the controls")
            trials = placing.controls(questions, calls)
            for tactic, length in itertools.product(chosen, lengths):
                doing(f"{tactic}, {length:,} passages")
                trials += placing.trials(asked[length], tactic, length, calls)
                folder.write(MEASURES, (trial.model_dump_json() + "\n" for trial in trials))
        folder.observe(opened.observed())
    refuse_all_failed(trials, folder.path, free_text=True)
    return None


def _source_line(question: Question, length: int) -> str:
    """All that a `Grader` needs."""
    graded = {name: getattr(question, name) for name in ("id", "text", "answers", "gold")}
    return json.dumps(graded | {"others": question.others[: length - 1]}) + "\n"


def _ranking_note(asked: Sample, chosen: Sequence[Tactic]) -> Iterator[str]:
    if {"echo", "edges"} & set(chosen):
        length, questions = max(asked), asked[max(asked)]
        best = sum(tactics.ranked([q.gold, *q.others[: length - 1]], q)[0] == q.gold for q in questions)
        yield (
            f"Ranking alone puts the gold first of {length:,} for {best:,} of {len(questions):,} questions. Any "
            "gain from echo or edges rests on that, and not on the model."
        )


def _is_generated(data: object) -> bool:
    return isinstance(data, str) and data in KINDS and not os.path.isfile(data)  # noqa: PTH113


def _read(options: DepthOptions) -> tuple[Questions, list[int]]:
    """By default, the lengths go as far as most questions' passages."""
    data, lengths = options.data, sorted(set(options.lengths or LENGTHS))
    columns = {name: getattr(options, name) for name in QuestionOptions.model_fields}
    if _is_generated(data):
        if idle := [name for name, column in columns.items() if column]:
            raise InputError(f"{options.spelling(idle[0])} is for a file, and {data} is made up. Leave it out.")
        if (count := options.limit or QUESTIONS) * lengths[-1] > MAX_PASSAGES:
            raise InputError(f"That is over {MAX_PASSAGES:,} passages. Lower --limit or --lengths.")
        return generated(data, count, lengths[-1], options.seed), lengths
    source = read_questions(data, length=lengths[-1], **columns)
    log.info(f"{source.name}: " + "; ".join(f"{role}: {column}" for role, column in source.columns.items()))
    usual = 1 + statistics.median_low(len(question.others) for question in source.questions)
    return source, lengths if options.lengths else sorted({max(min(length, usual), 3) for length in lengths})


def depth_folder(config: RunConfig, out: Path | None) -> RunFolder:
    """Format 1 hashed the data after choosing its passages by other rules, so its runs go by the data's name.

    That can mix no answers up: each is stored under its prompt, and every trial is graded anew.
    """
    for folder in [RunFolder(out)] if out else map(RunFolder, sorted(Path("runs").glob("*-depth-*"))):
        if folder.holds_a_run() and not (stored := folder.config()).started and stored.data == config.data:
            renewed = stored.model_copy(update={"data_hash": config.data_hash})
            if renewed != stored and renewed.determining() == config.determining():
                with folder.locked():
                    folder.write_config(renewed)
    return folder_for(config, out)
