"""`twins` from end to end, its recipes, and phi_sink on models whose bias is known."""

import functools
import json
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
from choosers import LABELS, trials
from tiny_models import tiny

import primacy
from primacy.data.loader import load_dataset
from primacy.experiments.twins.episodes import TEMPLATE
from primacy.experiments.twins.figures import Size, Sizes, TwinMeasures, twin_folder
from primacy.experiments.twins.recipes import recipe_of
from primacy.experiments.twins.sets import Whole, subset, whole_list
from primacy.graphs.spec import FIRST_FS
from primacy.runs.files import write_model

QUICK = {"steps": 2, "warmup": 1, "tracks": 1, "limit": 12}


@pytest.mark.slow
def test_smoke_runs_and_says_that_no_sink_formed():
    result = primacy.twins("smoke", out="run", progress=False)
    assert (result.phi_sink, result.obstacles[0]) == (None, "no_sink")
    assert "no sink formed, no clear bias" in result.report.read_text()
    (size,) = result.sizes
    softmax, sigmoid, untrained = size.twins
    assert size.matched and [point.step for point in softmax.track] == [0, 20, 40]
    assert softmax.track[0] == untrained.track[0] != sigmoid.track[0]
    assert max(softmax.loss.value, sigmoid.loss.value) < 0.95 * untrained.loss.value
    assert len(result.to_frame()) == 3 * 3 * 96 and primacy.report("run").summary == result.summary
    with pytest.raises(primacy.InputError, match="--dtype must be"):
        primacy.twins("smoke", dtype="fp17")
    with pytest.raises(primacy.InputError, match=r"other twins named smoke: steps was 40, and is now 41"):
        primacy.twins("smoke", set={"steps": 41}, out="run")


@pytest.mark.slow
def test_sizes_seeds_recall_and_a_labelled_set():
    mix = {"pick": 1, "free-recall": 1, "running-span": 1}
    small, large = ({"preset": "smoke", "name": f"w{width}", "width": width} for width in (16, 32))
    result = primacy.twins(large, small, data="demo", seeds=2, set=QUICK | {"mix": mix}, out="run", progress=False)
    assert [size.name for size in result.sizes] == ["w16", "w32"] and "change with size" in result.report.read_text()
    size, twin = result.sizes[0], result.sizes[0].twins[0]
    assert size.hashes[0].weights != size.hashes[1].weights and size.hashes[0].batches != size.hashes[1].batches
    assert {task: len(slots) for task, slots in twin.recall.items()} == {"free-recall": 4, "running-span": 4}
    assert (twin.sets[-1].data, twin.sets[-1].chance, twin.sets[-1].trials) == ("demo", 0.25, 48)
    assert "softmax: seed 1" in result.report.read_text()


@pytest.mark.slow
def test_variants_train_on_the_same_batches_and_share_one_table():
    variants = {"chunked": None, "near": {"graph": "line"}, "same": {"graph": "full"}}
    changes = QUICK | {"layers": 3, "context": 64, "options": 3, "message_words": 4, "limit": 4}
    how = {"set": changes | {"mix": {"text": 1, "copy": 1}}, "attentions": [], "out": "run", "progress": False}
    result = primacy.twins("smoke", variants=variants, **how)
    (size,) = result.sizes
    softmax, chunked, near, same = size.variants
    assert size.matched and result.obstacles == ["no_twin"] and "Which cures helped" in result.report.read_text()
    assert set(chunked.figures) == {"loss", "sink_rate", "collapse", "copying", "long_copying", "accuracy", "spem"}
    assert same.figures == softmax.figures and {change.value for change in same.changes.values()} == {0}
    # Three layers of a line reach three tokens back, so a longer run changes nothing but the rounding.
    assert near.figures["collapse"].value < -9 and near.changes["collapse"].high < 0
    assert "collapse" in repr(result).partition("These hurt")[2].partition("near")[2] and "one seed" in repr(result)
    with pytest.raises(primacy.InputError, match="other twins named near: graph was 'line'"):
        primacy.twins("smoke", variants={"near": {"graph": "full"}}, **how)


@pytest.mark.slow
def test_a_twin_that_was_trained_on_the_first_fs_keeps_it():
    changes = QUICK | {"context": 64, "options": 3, "message_words": 4, "limit": 2, "tracks": 0}
    how = {"set": changes, "attentions": [], "out": "run", "progress": False}
    first = primacy.twins("smoke", variants={"fs": {"graph": f"fs:fans={FIRST_FS}"}}, **how)
    assert primacy.twins("smoke", variants="fs", **how).sizes == first.sizes


@pytest.mark.slow
def test_existing_models_of_any_family_get_the_same_trials():
    result = primacy.twins(
        pair=[(tiny("gpt2"), tiny("bloom"))],
        limit=2,
        set={"options": 3, "context": 128, "message_words": 4},
        progress=False,
    )
    one, other = (trials(result.folder / "sizes/pair/seed-0" / n / "audits/one-fits") for n in ("softmax", "other"))
    assert [(t["item"], t["order"]) for t in one] == [(t["item"], t["order"]) for t in other]
    assert result.sizes[0].matched is None and "taken on trust" in result.report.read_text()


@pytest.mark.slow
def test_existing_models_get_a_whole_list_in_independent_orders_where_it_fits():
    Path("many.csv").write_text("text,label\n" + "".join(f"text {n},l{n % 14}\n" for n in range(70)))
    how = {"data": "many.csv", "limit": 4, "set": {"options": 3, "message_words": 4}, "progress": False}
    result = primacy.twins(pair=[(tiny(), tiny(seed=1))], **how)
    whole = result.sizes[0].twins[1].sets[-1]
    assert (whole.data, whole.options, whole.trials) == ("many-whole", 14, 8)
    assert len({tuple(t["order"]) for t in trials(result.folder / "sizes/pair/seed-0/other/audits/many-whole")}) == 8
    assert whole_list(load_dataset("many.csv"), Whole(window=100, limit=4), len) is None


@pytest.mark.slow
def test_another_limit_extends_a_comparison():
    how = {"pair": [(tiny(), tiny(seed=1))], "set": {"options": 3}, "out": "run", "progress": False}
    assert [primacy.twins(limit=limit, **how).sizes[0].twins[0].sets[0].items for limit in (2, 3)] == [2, 3]


def test_a_rare_label_is_left_out_and_the_rest_are_balanced():
    counts = {"card_lost": 50, "refund": 40, "rare": 3}
    rows = [{"text": f"{label} {number}", "label": label} for label, count in counts.items() for number in range(count)]
    kept = subset(load_dataset(rows), recipe_of("smoke", {}), len)
    assert (
        Counter(row["gold"] for row in kept.rows) == dict.fromkeys(kept.labels, 40) == {"card lost": 40, "refund": 40}
    )


def leaning(first, last, guessing=0):
    """It takes the first slot for some quarters of the items, the last for others, and else the item's own label.

    For the quarters on which it is `guessing`, that is a label which owes nothing to the right one.
    """

    def reply(prompt):
        lines = [line.strip() for line in prompt.splitlines()]
        item = int(lines[-2].split()[-1])
        own = LABELS[item // (12 if item % 4 < guessing else 4) % 3]
        return lines[1] if item % 4 < first else lines[-3] if item % 4 >= 4 - last else own

    return reply


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """Each chooser's audit under each seed is made once."""

    @functools.cache
    def audit(lean, seed):
        rows = [{"text": f"message {number}", "label": LABELS[number // 4 % 3]} for number in range(720)]
        how = {"labels": LABELS[:3], "template": TEMPLATE, "seed": seed, "concurrency": 1, "progress": False}
        return primacy.audit(rows, leaning(*lean), out=tmp_path_factory.mktemp("audit"), **how).folder

    return audit


@pytest.fixture
def compared(monkeypatch, audited):
    """A folder as `twins` leaves it, with choosers in the place of models."""
    monkeypatch.setattr("primacy.experiments.kernel.render_pages", lambda *_: {})

    def compare(other, softmax=(2, 0), sinks=(0.5, 0.0), loss=1.0):
        for name, lean, sink, own in zip(("softmax", "other"), (softmax, other), sinks, (1.0, loss), strict=True):
            for seed in range(3):
                folder = twin_folder(Path("run"), "pair", seed, name)
                shutil.copytree(audited(lean, seed), folder / "audits" / "set")
                rates = {"first": [sink * (name == "softmax")] * 9, "anywhere": [sink] * 9}
                write_model(
                    folder / "inside.json",
                    TwinMeasures(revision="", parameters=1, losses=[own] * 9, recall={}, **rates),
                )
        Path("run/config.json").write_text('{"format": 1, "command": "twins", "data": "", "data_hash": ""}')
        size = Size(name="pair", twins=["softmax", "other"], seeds=3, sets=["set"])
        write_model(Path("run/twins.json"), Sizes(sizes=[size]))
        return primacy.report("run")

    return compare


@pytest.mark.slow
@pytest.mark.parametrize(
    ("other", "finding", "phi_sink", "signed"),
    [((0, 0), "sink", 1, 1), ((1, 0), "sink", 0.757, 0.5), ((2, 0), "not_sink", 0, 0), ((0, 2), "reversed", 0, 2)],
)
def test_phi_sink_is_the_closed_form(compared, other, finding, phi_sink, signed):
    result = compared(other)
    assert result.finding == finding
    assert result.phi_sink.low <= phi_sink <= result.phi_sink.high < result.phi_sink.low + 0.5
    assert result.phi_sink_signed.low <= signed <= result.phi_sink_signed.high
    alone = [phi.phi_sink for phi in result.sizes[0].seed_phis]
    assert [phi.value for phi in alone] == pytest.approx([phi_sink] * 3, abs=0.25)


@pytest.mark.slow
def test_a_bias_that_grows_is_said_to(compared):
    result = compared((2, 0), softmax=(1, 0, 2))
    assert result.phi_sink.low <= 1 - 1 / (1 - 0.757) <= result.phi_sink.high < 0
    assert "Without a sink the bias is larger" in str(result)


@pytest.mark.slow
def test_seeds_that_are_unevenly_biased_are_not_called_fair(compared, audited):
    compared((2, 0), softmax=(1, 0, 2))
    shutil.copytree(audited((2, 0), 2), twin_folder(Path("run"), "pair", 2, "softmax/audits/set"), dirs_exist_ok=True)
    result = primacy.report("run")
    assert result.obstacles == ["no_bias"] and "biased in every seed" in result.phi_sink_withheld
    assert all(phi.phi_sink for phi in result.sizes[0].seed_phis)


def test_each_seed_has_the_figures_of_its_own_audit(compared, audited):
    twin = compared((0, 0), softmax=(0, 0)).sizes[0].twins[0]
    audits = [json.loads((audited((0, 0), seed) / "summary.json").read_text()) for seed in range(3)]
    for own, audit in zip(twin.by_seed, audits, strict=True):
        assert own.accuracy.value == pytest.approx(audit["accuracy"]["value"]) and own.sink_rate.value == 0.5
        assert own.shift.value == pytest.approx(audit["thirds"]["first"]["value"] - audit["thirds"]["last"]["value"])
    assert len({own.shift.value for own in twin.by_seed}) > 1


def test_it_is_withheld_with_every_reason(compared):
    result = compared((0, 0), softmax=(0, 0), sinks=(0.4, 0.11), loss=1.11)
    assert (result.phi_sink, result.obstacles) == (None, ["sink_stayed", "no_bias", "losses_differ"])


@pytest.mark.slow
@pytest.mark.parametrize(("guessing", "why"), [(4, "is not clearly above chance"), (3, "keeps only 5.% of the lead")])
def test_a_twin_that_guesses_is_no_cure(compared, guessing, why):
    result = compared((0, 0, guessing))
    assert (result.phi_sink, result.obstacles) == (None, ["no_skill"])
    assert re.search(f"on set, the other twin {why}", result.phi_sink_withheld)
    assert result.sizes[0].phis[0].shift_change.high < -0.4


def test_a_dry_run_counts_the_published_sizes():
    costs = primacy.twins("60m", "7b", "13b", "70b", dry_run=True, set={"vocabulary": 32_000})
    assert costs[0].parameters - 2 * 32_000 * 768 == pytest.approx(59e6, rel=0.01)
    assert [one.parameters for one in costs[1:]] == [6_738_415_616, 13_015_864_320, 68_976_648_192]  # Llama 2's
    assert all(one.gigabytes_a_gpu < 80 for one in costs) and not Path("runs").exists()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("mine.yaml", "preset: smoke\nrate: 1e-3\nattentions: gated, sigmoid\n".encode("utf-16")),
        ("mine.json", json.dumps({"Preset": "smoke", "rate": 0.001, "attentions": ["gated", "sigmoid"]}).encode()),
        ("mine.toml", b'\xef\xbb\xbfpreset = "smoke"\r\nrate = 1e-3\r\nattentions = ["gated", "sigmoid"]\r\n'),
    ],
    ids=["yaml", "json", "toml"],
)
def test_a_file_changes_a_preset(name, content):
    Path(name).write_bytes(content)
    assert recipe_of(name, {}) == recipe_of("smoke", {"name": "mine", "rate": 0.001, "attentions": "gated,sigmoid"})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("steps: 1\nsteps: 2", "line 2, cannot be read: steps is given twice"),
        ("mix:\n\ttext: 1", "line 2, cannot be read"),
        ("stpes: 1", "`stpes`, there is no such setting"),
        ("heads: 5", "multiple of twice `heads`"),
        ("attentions: relu", "'sigmoid-normalised'"),
        ("preset: smoke\noptions: 60", "Raise `context`"),
        ("", "holds no settings"),
    ],
)
def test_a_bad_recipe_is_refused_before_any_training(content, message):
    Path("bad.yaml").write_text(content)
    with pytest.raises(primacy.InputError, match=message):
        primacy.twins("bad.yaml", out="run")
    assert not list(Path().glob("run/sizes/*/seed-*"))
