"""Short ways to run a contest, or one fix alone, on the simulated models."""

from fix_calibration import TEMPLATE, rows

import primacy
from primacy.experiments.audit.options import AuditOptions
from primacy.experiments.audit.setup import set_up_any
from primacy.experiments.fix.asker import Asker
from primacy.experiments.fix.dispatch import Dispatcher
from primacy.models.backends import variants
from primacy.runs.calls import Calls


def leans_first(place):
    return 10 * (1 - place)


def contest(model, fixes, *, items=160, options=4, data=None, **settings):
    settings = {"template": TEMPLATE, "out": "run", "progress": False} | settings
    return primacy.fix(data or rows(items, options), model, fixes=fixes, **settings)


def standings(result):
    return {one.name: one for one in result.fixes}


def bench(data, model, *, seed=0, **settings):
    """An asker, and the items to put to it."""
    setup = set_up_any(AuditOptions(data=data, model=model, **{"template": TEMPLATE} | settings))
    config = setup.config.model_copy(update={"seed": seed, "settings": setup.config.settings | {"baseline": "shipped"}})
    return Asker(variants(setup.model), setup.task, Dispatcher(Calls(), strict=True), config), setup.dataset.items


def outcomes(fix, model, *, items=40, options=4, data=None, **settings):
    """The fix, fitted on the first eight items, deciding them all."""
    asker, every = bench(data or rows(items, options), model, **settings)
    return asker.decide(asker.fit(fix, every[:8], 0), every)


def choices(*arguments, **settings):
    return [outcome.decision.choice for outcome in outcomes(*arguments, **settings)]
