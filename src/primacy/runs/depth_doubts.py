"""What a verdict on depth must survive: trials with no sure answer, and questions that need no passage."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from primacy.runs.depth_figures import Placed
from primacy.runs.depth_grids import Grids
from primacy.runs.summarise_remarks import MOST_FAILED
from primacy.runs.summary import Doubt, Estimate, Verdict
from primacy.stats.bias import ALPHA, TOLERANCE
from primacy.stats.depths import joint_p_value, levelled

REMEDIES = {
    "unparsed": "Ask for the answer alone with --template, or have the reply end in `Answer: ...`.",
    "cut_off": "Raise --max-tokens, or ask for the answer alone.",
    "refused": "See what the model refused, in measures.jsonl, and reword the prompt or leave those questions out.",
    "error": "Run the same command again with --out naming this folder: it asks only the failed calls.",
}


def depth_doubts(grids: Grids, verdict: Verdict, failures_differ: bool, seed: int) -> Iterator[Doubt]:
    """Why the test's verdict on one tactic cannot stand."""
    failed = [trial for trial in grids.trials if trial.right is None]
    unsure = [trial for trial in grids.trials if trial.unsure]
    cut = sum(trial.truncated for trial in unsure)
    count = f"{len(failed):,} of {len(grids.trials):,} trials gave no answer"
    if verdict == "biased":
        if failed and not _survives(grids, seed, unsure=False):
            yield _failures(f"{count}, and failures that depend on the depth could explain the gap in the rest", failed)
        elif unsure and not _survives(grids, seed, unsure=True):
            yield Doubt(
                kind="inferred",
                reason=f"{len(unsure):,} of {len(grids.trials):,} replies do not clearly give one answer, and they "
                "could explain the gap",
                remedy=REMEDIES["cut_off" if 2 * cut > len(unsure) else "unparsed"],
            )
    elif failures_differ or grids.lost > MOST_FAILED:
        yield _failures(f"{count}, which could hide an effect of depth", failed)
    elif cut > MOST_FAILED * len(grids.trials):
        reason = f"{cut:,} of {len(grids.trials):,} replies were cut off before a clear answer"
        yield Doubt(kind="inferred", reason=reason, remedy=REMEDIES["cut_off"])


def needless(verdict: Verdict, help_given: Estimate | None) -> Iterator[Doubt]:
    """`help_given` is the accuracy among the passages less that with none. Depth can only cost what they give."""
    if help_given is None:
        if verdict == "no_bias_found":
            reason = "every call with no passages failed, so the questions may not need them"
            yield Doubt(kind="failures", reason=reason, remedy=REMEDIES["error"])
    elif verdict != "biased" and (
        help_given.value <= TOLERANCE or (verdict == "no_bias_found" and help_given.low <= 0)
    ):
        yield Doubt(
            kind="passages",
            reason="the model is about as often right with no passages, so the questions do not need them",
            remedy="Ask what it cannot know beforehand, as `facts` and `key-value` do.",
        )


def _failures(reason: str, failed: Sequence[Placed]) -> Doubt:
    ((status, _),) = Counter(trial.status for trial in failed).most_common(1)
    return Doubt(kind="failures", reason=reason, remedy=REMEDIES[status])


def _survives(grids: Grids, seed: int, *, unsure: bool) -> bool:
    """Whether the test still rejects when those trials are graded as tells most against an effect.

    Leaving them out is not enough: a fair model that fails only where it would have been right looks biased.
    """
    unknown = grids.of(lambda trial: trial.right is None or (unsure and trial.unsure))
    filled = [levelled(hits, np.equal(marks, 1)) for hits, marks in zip(grids.hits, unknown, strict=True)]
    return joint_p_value(filled, seed) <= ALPHA
