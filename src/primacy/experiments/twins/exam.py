"""What each twin is measured on: the unchanged audit on each data set, then its loss, sinks and recall."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from primacy.data.corpus import Corpus
from primacy.errors import ModelError, NotApplicableError
from primacy.experiments.audit import audit
from primacy.experiments.probe.prober import LEAST_TOKENS, Prober
from primacy.experiments.twins.episodes import TEMPLATE, Lessons
from primacy.experiments.twins.figures import AUDITS, EPISODES, INSIDE, LONGER, TwinMeasures
from primacy.experiments.twins.recipes import Recipe
from primacy.experiments.twins.sets import AuditSet, LabelledSet, Length, Whole, audit_sets, episodes, lessons_of
from primacy.runs.dry_run import DryRun
from primacy.runs.files import read_model, write_model
from primacy.runs.folder import CONFIG, RunFolder

if TYPE_CHECKING:
    from primacy.models.local.model import LocalModel

log = logging.getLogger("primacy")

PASSAGES, RUNS = 256, 64
LOSS_TOKENS = 512  # the longest passage whose loss is taken


@dataclass
class Exam:
    """What every model of one size is given."""

    recipe: Recipe
    text: str  # held out
    datasets: Mapping[str, LabelledSet]
    length: Length
    loading: Mapping[str, Any]  # the keywords that open a model
    progress: bool
    whole: Whole | None = None
    made_sets: Mapping[str, int] = field(default_factory=EPISODES.copy)

    def __post_init__(self) -> None:
        self._subsets = audit_sets(self.datasets, self.recipe, self.length, self.whole)
        for name, kept in self._subsets.items():
            log.info(f"{name}: {len(kept.labels or ())} labels and {len(kept.rows):,} items fit the twins")
        self._seed, self._episodes = -1, dict[str, AuditSet]()

    @cached_property
    def names(self) -> list[str]:
        return [*self.made_sets, *self._subsets]

    def lessons(self) -> Lessons:
        return lessons_of(self.datasets, self._subsets, self.recipe, self.length)

    def sets(self, seed: int) -> dict[str, AuditSet]:
        if seed != self._seed:
            self._episodes = {
                n: episodes(self.recipe, self.text, fit, seed, self.length) for n, fit in self.made_sets.items()
            }
            self._seed = seed
        return self._episodes | self._subsets

    def planned(self, source: Any, seed: int) -> list[DryRun]:
        with _without_remarks():
            sets = self.sets(seed).values()
            return [audit(data.rows, source, dry_run=True, **self._settings(data, seed)) for data in sets]

    def _settings(self, data: AuditSet, seed: int) -> dict[str, Any]:
        design = {"template": TEMPLATE, **self.recipe.model_dump(include={"limit", "orders"}), **data.design}
        return {"labels": data.labels, "chat": False, "seed": seed, **self.loading, **design}

    def measure(self, source: Any, local: "LocalModel", seed: int, folder: Path) -> None:
        """Each seed has its own sample and orders, so that the spread over seeds takes in the trials' error."""
        log.info(f"Auditing {folder} on {len(self.names)} data sets")
        for name, data in self.sets(seed).items():
            how = self._settings(data, seed)
            how["plain"] = bool(getattr(local.checkpoint.config, "chunk_length", None))
            out = RunFolder(folder / AUDITS / name)
            if name in EPISODES and (out.path / CONFIG).exists() and out.config().limit != self.recipe.limit:
                _set_aside(out, self.recipe.limit)
            with _without_remarks():
                audit(data.rows, source, out=out.path, progress=self.progress, **how)
        stored = read_model(folder / INSIDE, TwinMeasures)
        if (
            stored is None
            or stored.revision != local.checkpoint.revision
            or (self.recipe.variants and not stored.copying)
        ):
            write_model(folder / INSIDE, self._inside(local, seed))

    def _inside(self, local: "LocalModel", seed: int) -> TwinMeasures:
        from primacy.experiments.twins.training.measures import losses_and_sinks
        from primacy.models.local.engine import running
        from primacy.models.local.inspection import PASSAGE_TOKENS, passages

        model, tokenizer, lead = local.checkpoint.weights(), local.checkpoint.tokenizer, len(local.encoder.lead)
        corpus = Corpus(name="The held-out text", texts={"0": self.text}, running=True)
        short, long = (
            np.stack(list(passages(corpus, local.encoder, tokens, PASSAGES)[0].values()))
            for tokens in (PASSAGE_TOKENS, min(self.recipe.context - 1, LOSS_TOKENS) + lead)
        )
        with running(model, local.settings.token_budget):
            # A passage's first token is left out, since a model without a start token cannot predict it.
            seen, nats = losses_and_sinks(model, short), losses_and_sinks(model, long).losses[:, lead:].sum(1)
            recall = self._recall(model, tokenizer, seed)
        if not np.isfinite(nats).all():
            raise ModelError(f"The loss of {local.checkpoint.name} is not a number (NaN). Try --dtype float32.")
        sizes = [max(len(text.encode()), 1) for text in tokenizer.batch_decode(long[:, lead + 1 :].tolist())]
        return TwinMeasures(
            revision=local.checkpoint.revision,
            parameters=model.num_parameters(),
            losses=(nats / sizes).round(5).tolist(),
            first=seen.first.round(6).tolist(),
            anywhere=seen.anywhere.round(6).tolist(),
            recall=recall,
            **self._on_runs(local, corpus, seed) if self.recipe.variants else {},
        )

    def _on_runs(self, local: "LocalModel", corpus: Corpus, seed: int) -> dict[str, Any]:
        from primacy.experiments.twins.training.measures import copied

        prober, length = Prober(local, corpus, seed), self.recipe.context - LEAST_TOKENS - 2
        rows = enumerate(prober.passages(LEAST_TOKENS, RUNS))
        curves = [prober.reading("collapse", sample, row, [length]).curves for sample, row in rows]
        margins = [max(curve["repeated"][length] / curve["bfloat16"][length], 2**-16) for curve in curves]  # float32's
        model, tokenizer = local.checkpoint.weights(), local.checkpoint.tokenizer
        found = {
            "collapse": np.log2(margins).round(4).tolist(),
            "copying": copied(model, tokenizer, self.recipe.context),
        }
        if not model.config.graph_tables:  # a stored graph ends with the context
            found["long_copying"] = copied(model, tokenizer, LONGER * self.recipe.context)
        return found

    def _recall(self, model: Any, tokenizer: Any, seed: int) -> dict[str, list[str]]:
        from primacy.experiments.twins.training.measures import recalled

        found = {}
        for task in ("free-recall", "running-span"):
            for dropout in (False, True) if self.recipe.mix.get(task) else ():
                how = {"span": task == "running-span", "dropout": dropout}
                with suppress(NotApplicableError):  # it has no sink layers
                    name = task + ", with dropout" * dropout
                    found[name] = recalled(model, tokenizer, self.text, self.recipe.options, seed, **how)
        return found


def _set_aside(audited: RunFolder, limit: int) -> None:
    """The limit is the size of a set of episodes, so another makes it other data. Each size keeps its records."""
    path = audited.path
    path.rename(path.with_name(f"{path.name}.{audited.config().limit}"))
    with suppress(FileNotFoundError):
        path.with_name(f"{path.name}.{limit}").rename(path)


@contextmanager
def _without_remarks() -> Iterator[None]:
    """An audit's remarks are on columns and prompts, which here are not the user's."""

    def silent(record: logging.LogRecord) -> bool:
        return not Path(record.pathname).is_relative_to(Path(__file__).parents[1] / "audit")

    log.addFilter(silent)
    try:
        yield
    finally:
        log.removeFilter(silent)
