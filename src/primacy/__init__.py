"""Measure, explain and remove position bias in language models.

The names in `__all__` are the public interface. Every submodule is internal.
"""

import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from primacy.errors import InputError, ModelError, NotApplicableError, PrimacyError
    from primacy.experiments.analyze import analyze
    from primacy.experiments.audit import audit
    from primacy.experiments.demo import demo
    from primacy.experiments.depth import depth
    from primacy.experiments.depth_result import DepthResult
    from primacy.experiments.edited import edited
    from primacy.experiments.explain import explain
    from primacy.experiments.explain_result import ExplainResult
    from primacy.experiments.fix import fix
    from primacy.experiments.fix_result import FixResult
    from primacy.experiments.graph import graph
    from primacy.experiments.graph_result import GraphResult, GraphSearchResult
    from primacy.experiments.graph_search import graph_search
    from primacy.experiments.predict import predict
    from primacy.experiments.prediction_files import Prediction
    from primacy.experiments.predictor import Predictor, load_fix
    from primacy.experiments.preflight import DryRun
    from primacy.experiments.probe import probe
    from primacy.experiments.probe_result import ProbeResult
    from primacy.experiments.report import report
    from primacy.experiments.result import Result
    from primacy.experiments.sinks import sinks
    from primacy.experiments.sinks_result import SinksResult
    from primacy.experiments.study import study
    from primacy.experiments.study_result import StudyResult
    from primacy.experiments.summaries import summaries
    from primacy.experiments.summaries_result import SummariesResult
    from primacy.experiments.twins import load_twin, twins
    from primacy.experiments.twins_result import TwinsResult
    from primacy.fixes.base import Ask, Case, Decision, Fix
    from primacy.runs.summary import Estimate, Summary

__version__ = "0.1.0"

__all__ = [
    "Ask",
    "Case",
    "Decision",
    "DepthResult",
    "DryRun",
    "Estimate",
    "ExplainResult",
    "Fix",
    "FixResult",
    "GraphResult",
    "GraphSearchResult",
    "InputError",
    "ModelError",
    "NotApplicableError",
    "Prediction",
    "Predictor",
    "PrimacyError",
    "ProbeResult",
    "Result",
    "SinksResult",
    "StudyResult",
    "SummariesResult",
    "Summary",
    "TwinsResult",
    "analyze",
    "audit",
    "demo",
    "depth",
    "edited",
    "explain",
    "fix",
    "graph",
    "graph_search",
    "load_fix",
    "load_twin",
    "predict",
    "probe",
    "report",
    "sinks",
    "study",
    "summaries",
    "twins",
]

_HOMES = {
    "errors": ("InputError", "ModelError", "NotApplicableError", "PrimacyError"),
    "experiments.analyze": ("analyze",),
    "experiments.audit": ("audit",),
    "experiments.demo": ("demo",),
    "experiments.depth": ("depth",),
    "experiments.depth_result": ("DepthResult",),
    "experiments.edited": ("edited",),
    "experiments.explain": ("explain",),
    "experiments.explain_result": ("ExplainResult",),
    "experiments.fix": ("fix",),
    "experiments.fix_result": ("FixResult",),
    "experiments.graph": ("graph",),
    "experiments.graph_result": ("GraphResult", "GraphSearchResult"),
    "experiments.graph_search": ("graph_search",),
    "experiments.predict": ("predict",),
    "experiments.prediction_files": ("Prediction",),
    "experiments.predictor": ("Predictor", "load_fix"),
    "experiments.preflight": ("DryRun",),
    "experiments.probe": ("probe",),
    "experiments.probe_result": ("ProbeResult",),
    "experiments.report": ("report",),
    "experiments.result": ("Result",),
    "experiments.sinks": ("sinks",),
    "experiments.sinks_result": ("SinksResult",),
    "experiments.study": ("study",),
    "experiments.study_result": ("StudyResult",),
    "experiments.summaries": ("summaries",),
    "experiments.summaries_result": ("SummariesResult",),
    "experiments.twins": ("load_twin", "twins"),
    "experiments.twins_result": ("TwinsResult",),
    "fixes.base": ("Ask", "Case", "Decision", "Fix"),
    "runs.summary": ("Estimate", "Summary"),
}


class _Package(ModuleType):
    """Loads each public name when first used, so that `primacy --help` waits for none of them."""

    def __getattr__(self, name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __setattr__(self, name: str, value: object) -> None:
        # Importing the folder primacy/report would otherwise put it in the place of the function primacy.report.
        if not (name in __all__ and isinstance(value, ModuleType)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return [*__all__, "__version__"]


sys.modules[__name__].__class__ = _Package
