"""Read the data, open the model, and settle the task: what is reordered, and how it is asked.

Files are read first, so that a fault in one shows before the wait for a model.
"""

from primacy.data.requests import is_request_log
from primacy.errors import InputError
from primacy.experiments.audit.options import AnyTaskOptions
from primacy.experiments.audit.setup.base import Setup, announce_data, check, prompter_for, refuse
from primacy.experiments.audit.setup.passages import for_passages
from primacy.experiments.audit.setup.requests import for_request_log
from primacy.experiments.audit.setup.tables import for_examples, for_tools, set_up
from primacy.tasks.options import DataOptions

__all__ = ["Setup", "announce_data", "check", "prompter_for", "set_up", "set_up_any"]


def set_up_any(options: AnyTaskOptions, *, templated_system: bool = True) -> Setup:
    if options.task != "answer":
        refuse(options, ("passages", "grader"), "any task but --task answer")
    of_a_table = {*DataOptions.model_fields, "template", "judge", "tools", "examples", "passages"}
    if not options.model_fields_set & of_a_table and is_request_log(options.data):
        return for_request_log(options)
    if options.vary not in (
        None,
        "list",
        *(name for name in ("tools", "examples") if getattr(options, name) is not None),
    ):
        raise InputError(
            f"--vary {options.vary:.60} is for a log of requests. For a table, give --tools FILE or --examples FILE."
        )
    special = [flag for flag in ("tools", "examples") if getattr(options, flag) is not None]
    special += [f"task {options.task}"] * (options.task not in (None, "choose"))
    if len(chosen := special + ["judge"] * options.judge) > 1:
        raise InputError(f"--{chosen[0]} cannot go with --{chosen[1]}. For such a prompt, audit a log of its requests.")
    if options.tools is not None:
        return for_tools(options)
    if options.examples is not None:
        return for_examples(options)
    if options.task == "answer":
        return for_passages(options, templated_system=templated_system)
    return set_up(options, options.task or "choose", templated_system=templated_system)
