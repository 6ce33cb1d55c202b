"""How much of a position bias goes when a model is trained without a sink, and nothing else changes?"""

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from pydantic import JsonValue

from primacy.data import corpus as documents
from primacy.errors import InputError, require
from primacy.experiments.kernel import Listing, Runner
from primacy.experiments.twins.exam import Exam
from primacy.experiments.twins.figures import (
    EPISODES,
    MODEL,
    RECIPE,
    VARIANTS,
    Cost,
    Size,
    Sizes,
    StoredRecipe,
    twin_folder,
)
from primacy.experiments.twins.options import RecipeChanges, TwinsOptions
from primacy.experiments.twins.recipes import BASELINE, CONVERSION, ORIGINAL, UNTRAINED, Recipe, cautions, recipe_of
from primacy.experiments.twins.sets import PAPER_ITEMS, Whole, read_sets
from primacy.graphs.spec import FIRST_FS, FS, parse_graph
from primacy.models.backends import given_settings, open_model, require_editable
from primacy.models.trust import check_code
from primacy.runs.config import RunConfig, versions
from primacy.runs.dry_run import DryRun, added
from primacy.runs.files import read_model, replace_file, write_model, writing
from primacy.runs.folder import SIZES, TWINS, RunFolder, differences
from primacy.runs.lifecycle import folder_for

if TYPE_CHECKING:
    from primacy.experiments.twins.training.learner import Ranks
    from primacy.models.local.loading import Checkpoint
    from primacy.models.local.model import LocalModel

log = logging.getLogger("primacy")

HELD_OUT_BLOCKS = 1000  # of a corpus, that existing models are measured on
LONGEST_WINDOW = 2**20
PAIR = [BASELINE, "other"]
_NOT_IN_CONVERSION = ("attentions", "variants", "positions", "rope_share", "spread", "tokenizer", "start_token")
_FOR_PAIRS = {"name": "pair", "corpus": (), "mix": {"text": 1}, "options": 12, "context": 256, "message_words": 16}


def run_twins(options: TwinsOptions, runner: Runner) -> Listing[Cost] | DryRun | None:
    recipes, pairs = options.recipes, _pairs(options.pair)
    changes = {name: value for name, value in options if name in RecipeChanges.model_fields and value is not None}
    changes |= options.set or {}
    if sum(map(bool, (recipes, pairs, options.source))) > 1:
        raise InputError("A preset or file trains new twins, --pair compares old ones and --from converts. Give one.")
    for package in ("torch", "transformers"):
        require(package, extra="local", purpose="A comparison of twins")
    original, converting = _conversion(options, changes) if options.source else (None, None)
    chosen = (
        [converting]
        if converting
        else [recipe_of(source, changes) for source in ([_FOR_PAIRS] if pairs else recipes or ["laptop"])]
    )
    for source, recipe in zip(recipes, chosen, strict=False):
        if not isinstance(source, Mapping) and "variants" not in changes:
            graphs = (parse_graph(variant.graph) for variant in recipe.variants.values() if variant.graph)
            check_code([name for graph in graphs for name in graph.functions], options.trust, str(source))
    if pairs and chosen[0].variants:
        raise InputError("--pair trains nothing, so it takes no --variants.")
    if len({recipe.name for recipe in chosen}) < len(chosen):
        raise InputError("Two recipes have the same name. Give each its own `name`.")
    if options.dry_run and not pairs:
        from primacy.experiments.twins.training.learner import cost

        costs = list(map(cost, chosen))
        return Listing(costs, text="\n".join(map(str, costs)), stored={"sizes": [size.model_dump() for size in costs]})
    from primacy.experiments.twins.training.learner import process_group
    from primacy.models.local.loading import check_placement

    check_placement(options.dtype, options.device)
    loading = given_settings(dict(options))
    with process_group(options.device) as ranks:
        run = _Comparison(chosen, options, runner, loading, ranks, pairs, original)
        if options.dry_run:
            return run.planned()
        inputs = [
            options.source,
            *pairs,
            *(source for recipe in chosen for source in (recipe.corpus, recipe.data, recipe.tokenizer)),
        ]
        with run.opened(inputs) if ranks.first else nullcontext(), writing(run.folder.path):
            sizes = [run.compared(recipe) if pairs else run.trained(recipe) for recipe in run.recipes]
            if ranks.first:
                write_model(run.folder.path / TWINS, Sizes.model_validate({"sizes": sizes}))
            ranks.wait()
        if not ranks.first:
            runner.conclude(run.folder)
    return None


def _conversion(options: TwinsOptions, changes: Mapping[str, Any]) -> "tuple[Checkpoint, Recipe]":
    from primacy.experiments.twins.training.conversion import shape_of

    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise InputError("--from runs in one process. Start it without torchrun.")
    original = _opened(options.source, {"device": "cpu"}).checkpoint
    shape = shape_of(original)
    if fixed := [name for name in changes if name in (*shape, *_NOT_IN_CONVERSION)]:
        raise InputError(f"--from makes a softmax and a sigmoid twin of the model's own build. Leave out `{fixed[0]}`.")
    return original, recipe_of(CONVERSION | shape, changes)


def load_twin(folder: str | os.PathLike[str]) -> tuple[Any, Any]:
    """A twin and its tokenizer, from its `model` folder, as transformers objects on the CPU."""
    local = _opened(folder, {"device": "cpu"})
    return local.checkpoint.weights(), local.checkpoint.tokenizer


def _pairs(given: str | Sequence[Any] | None) -> list[tuple[Any, ...]]:
    def is_pair(entry: object) -> bool:
        """And not a loaded (model, tokenizer)."""
        if isinstance(entry, str):
            return "," in entry
        return isinstance(entry, list | tuple) and not (len(entry) == 2 and callable(entry[1]))

    listed = [] if not given else given if not isinstance(given, str) and all(map(is_pair, given)) else [given]
    pairs = [tuple(map(str.strip, pair.split(",")) if isinstance(pair, str) else pair) for pair in listed]
    if any(len(pair) != 2 or "" in pair for pair in pairs):
        raise InputError("--pair takes two models, as SOFTMAX,OTHER.")
    return pairs


def _opened(source: Any, loading: Mapping[str, Any]) -> "LocalModel":
    require_editable(source)
    local = cast("LocalModel", open_model(source, {**loading, "chat": False}))
    if local.checkpoint.config.is_encoder_decoder:
        raise InputError(f"{local.checkpoint.name} is an encoder-decoder. Twins are decoders: try `primacy explain`.")
    return local


def _called(source: object, name: str) -> str:
    """Every twin's folder has the same name, so the two above it are given too."""
    is_twin = name == MODEL and isinstance(source, str | os.PathLike)
    return "/".join(Path(str(source)).resolve().parts[-3:]) if is_twin else name


class _Comparison:
    """Every process trains. Only the first writes anything else, or measures."""

    def __init__(
        self,
        recipes: list[Recipe],
        options: TwinsOptions,
        runner: Runner,
        loading: dict[str, Any],
        ranks: "Ranks",
        pairs: Sequence[Any],
        original: "Checkpoint | None",
    ) -> None:
        self._options, self._loading, self._ranks, self._pairs = options, loading, ranks, pairs
        self._runner, self._original = runner, original
        self._datasets = {recipe.name: read_sets(recipe, options.data_dir) for recipe in recipes if ranks.first}
        self._claims = {recipe.name: self._claim(recipe) for recipe in recipes}
        names = original.name if original else " and ".join(recipe.name for recipe in recipes)
        owners = (one.audited.credit for sets in self._datasets.values() for one in sets.values())
        self._config = RunConfig(
            command="twins",
            data="Existing models" if pairs else f"Twins of {names}",
            data_hash="",
            credit="; ".join(dict.fromkeys(filter(None, owners))) or None,
            observed={name: claim.settings for name, claim in self._claims.items()},
            notes=tuple(
                text
                for recipe in recipes
                for name, variant in recipe.variants.items()
                for text in cautions(name, variant, recipe.layers, recipe.context)
            ),
            versions=versions("torch", "transformers"),
        )
        digest = hashlib.sha256(self._claims[recipes[0].name].model_dump_json().encode()).hexdigest()
        # The first recipe alone names the folder, so that adding a size trains only that one.
        named = self._config.model_copy(update={"data": recipes[0].name, "data_hash": digest})
        self.folder = folder_for(named, options.out)
        self.recipes = list(map(self._with_stored_fs, recipes))

    def _with_stored_fs(self, recipe: Recipe) -> Recipe:
        """A twin that was trained on the first `fs` keeps it."""
        variants = dict(recipe.variants)
        for name, path, _ in self._variants(recipe):
            if (stored := read_model(path, StoredRecipe)) and FIRST_FS in str(stored.settings.get("graph")):
                graph = variants[name].graph
                variants[name] = variants[name].model_copy(update={"graph": graph and graph.replace(FS, FIRST_FS)})
        return recipe.model_copy(update={"variants": variants})

    def _claim(self, recipe: Recipe) -> StoredRecipe:
        own: dict[str, JsonValue] = recipe.determining()
        if self._pairs:
            own = {name: own[name] for name in ("context", "orders", "options", "option_words", "message_words")}
            own["first pair"] = [_opened(source, self._loading).checkpoint.revision for source in self._pairs[0]]
        if self._original:
            own["original"] = self._original.revision
        return StoredRecipe(settings=own | {"corpus": [*documents.identity(recipe.corpus)]})

    def opened(self, inputs: Sequence[object]) -> AbstractContextManager[RunFolder]:
        for recipe in self.recipes:
            self._hold(recipe.name, self._size(recipe.name) / RECIPE, self._claims[recipe.name])
            for name, path, claim in self._variants(recipe):
                self._hold(name, path, claim)
        for note in self._config.notes:
            log.warning(note)
        return self._runner.open(self._config, self.folder, inputs=inputs)

    def _hold(self, name: str, path: Path, claim: StoredRecipe) -> None:
        if (stored := read_model(path, StoredRecipe)) and (changed := differences(stored.settings, claim.settings)):
            raise InputError(
                f"{self.folder.path} holds other twins named {name}: {'; '.join(changed)}. "
                "Choose another folder with --out, or delete this one."
            )

    def _variants(self, recipe: Recipe) -> Iterator[tuple[str, Path, StoredRecipe]]:
        for name, variant in recipe.variants.items():
            path = self._size(recipe.name) / VARIANTS / f"{name}.json"
            yield name, path, StoredRecipe(settings=variant.model_dump(exclude_none=True))

    def trained(self, recipe: Recipe) -> Size | None:
        from primacy.experiments.twins.training.corpus import LESSONS, Batches, Tokenised, tokenise
        from primacy.experiments.twins.training.learner import skeleton
        from primacy.experiments.twins.training.loop import train

        ranks, original, exam = self._ranks, self._original, None
        names, pretrained = [*recipe.twins, ORIGINAL if original else UNTRAINED], original and original.tokenizer
        corpus = self._size(recipe.name) / "corpus"
        if ranks.first:
            if not (self._size(recipe.name) / RECIPE).exists():  # a recipe that was refused may have left its tokens
                shutil.rmtree(corpus, ignore_errors=True)
            tokenise(recipe, corpus, pretrained)
        ranks.wait()
        data = Tokenised(corpus, pretrained)
        if ranks.first:  # before any training, so that what cannot be audited is refused at once
            Batches(recipe, data, 0).check()
            exam = self._exam(recipe, data.held_out, [data.for_twin(recipe, BASELINE)])
            if recipe.mix.get("labelled") and not (corpus / LESSONS).exists():
                replace_file(corpus / LESSONS, [json.dumps(exam.lessons()).encode()])
            self._begin(recipe)
            for name, path, claim in self._variants(recipe):
                skeleton(recipe, name, recipe.vocabulary)  # a function that fails is found before any training
                path.parent.mkdir(exist_ok=True)
                write_model(path, claim)
        progress = self._runner.progress("steps")
        for seed, name in ((seed, name) for seed in range(recipe.seeds) for name in names):
            folder = twin_folder(self.folder.path, recipe.name, seed, name)
            ranks.release()
            train(recipe, data, name, seed, folder, ranks, progress, original)
            ranks.release()
            if exam:
                exam.measure(folder / MODEL, _opened(folder / MODEL, self._loading), seed, folder)
        if exam is None:
            return None
        shape = {"name": recipe.name, "seeds": recipe.seeds, "tokens": recipe.tokens, "variants": [*recipe.variants]}
        return Size.model_validate(
            shape | {"twins": names, "sets": exam.names, "converted": original and original.name}
        )

    def compared(self, recipe: Recipe) -> Size | None:
        if not self._ranks.first:
            return None
        exam, names = self._exam_of_pairs(recipe)
        self._begin(recipe)
        for seed, pair in enumerate(self._pairs):
            for name, source in zip(PAIR, pair, strict=True):
                folder = twin_folder(self.folder.path, recipe.name, seed, name)
                exam.measure(source, _opened(source, self._loading), seed, folder)
        return Size(name=recipe.name, twins=PAIR, seeds=len(names), sets=exam.names, sources=tuple(names))

    def planned(self) -> DryRun:
        """The audits of existing models."""
        exam, _ = self._exam_of_pairs(self.recipes[0])
        return added(
            [run for seed, pair in enumerate(self._pairs) for model in pair for run in exam.planned(model, seed)]
        )

    def _exam_of_pairs(self, recipe: Recipe) -> tuple[Exam, list[list[str]]]:
        """With each pair's names."""
        names, tokenizers, window = [], [], LONGEST_WINDOW
        for pair in self._pairs:
            checkpoints = [_opened(source, self._loading).checkpoint for source in pair]
            named = zip(pair, (checkpoint.name for checkpoint in checkpoints), strict=True)
            names.append([_called(source, name) for source, name in named])
            tokenizers += [checkpoint.tokenizer for checkpoint in checkpoints]
            windows = (
                getattr(checkpoint.config.get_text_config(), "max_position_embeddings", None)
                for checkpoint in checkpoints
            )
            window = min([window, *filter(None, windows)])
        recipe = recipe.model_copy(update={"context": min(recipe.context, window)})
        limit = recipe.limit if self._options.limit or "limit" in (self._options.set or {}) else PAPER_ITEMS
        blocks = zip(range(HELD_OUT_BLOCKS), documents.blocks(recipe.corpus), strict=False)
        held_out = "".join(text + "\n\n" * last for _, (text, last) in blocks)
        return self._exam(recipe, held_out, tokenizers, Whole(window, limit)), names

    def _exam(self, recipe: Recipe, text: str, tokenizers: Sequence[Any], whole: Whole | None = None) -> Exam:
        def length(prompt: str) -> int:
            return max(
                len(tokenizer.encode(prompt, add_special_tokens=False, split_special_tokens=True))
                for tokenizer in tokenizers
            )

        datasets = self._datasets[recipe.name]
        made = {} if self._original and datasets else EPISODES  # a pretrained model has the skill for real labels
        exam = Exam(recipe, text, datasets, length, self._loading, self._options.progress, whole, made)
        exam.sets(0)
        return exam

    def _begin(self, recipe: Recipe) -> None:
        self._size(recipe.name).mkdir(parents=True, exist_ok=True)
        write_model(self._size(recipe.name) / RECIPE, self._claims[recipe.name])

    def _size(self, name: str) -> Path:
        return self.folder.path / SIZES / name
