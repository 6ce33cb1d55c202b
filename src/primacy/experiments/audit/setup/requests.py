"""Set up a log of requests, which are sent as they are but for the order of one list."""

from dataclasses import replace

from primacy.data.items import REQUEST, Item
from primacy.data.request_lists import label_of
from primacy.data.requests import RequestLog, read_requests
from primacy.data.retrievals import with_answers
from primacy.data.rows import cell_text
from primacy.data.task_items import graded
from primacy.errors import InputError
from primacy.experiments.audit.options import AnyTaskOptions
from primacy.experiments.audit.setup.base import Setup, announce_data, config_for, forced_call, model_settings, refuse
from primacy.experiments.audit.setup.passages import answering
from primacy.models.backends import backend_of, for_requests, open_model
from primacy.tasks.task import LoggedRequests, TaskName


def for_request_log(options: AnyTaskOptions) -> Setup:
    refuse(options, ("system", "answer", "ties"), "a log of requests, which are sent as they are")
    logged = read_requests(options.data, options.vary, options.task)
    _, first = logged.requests[logged.dataset.items[0].id]
    task: TaskName = options.task or ("select" if first.many else "choose")
    if task != "choose" and first.kind in ("tools", "examples"):
        raise InputError(f"--task {task} is for an enum or a list in a message, and not for {first.about}.")
    if task == "answer":
        dataset, accepted = with_answers(logged.dataset, logged.golds)
    else:
        dataset = replace(logged.dataset, items=[_with_gold(item, logged, task) for item in logged.dataset.items])
    announce_data(dataset)
    items = dataset.items
    labels = {label for _, found in logged.requests.values() for label in found.labels}
    labels |= {item.target for item in items if isinstance(item.target, str)}

    source, api = for_requests(options.model, logged.api)
    settings = model_settings(options, source, dataset, task, "")
    if backend_of(source).service and settings.get("scores") == "all":
        raise InputError("--scores all would change the requests, which are sent as they are. Leave it out.")
    opened, calls = open_model(source, settings), first.kind == "tools"
    hashes = [item.row[REQUEST] for item in items]
    config = config_for(dataset, opened, None, {"task": task, "vary": first.kind, "api": api}, hashed=hashes)
    if calls:
        config = config.model_copy(
            update={"ties_offered": not opened.scoring, "notes": (*config.notes, *forced_call(opened))}
        )
    asking = LoggedRequests(logged.requests, api, task, tuple(sorted(labels)))
    setup = Setup(dataset=dataset, task=asking, model=opened, source=source, settings=settings, config=config)
    return answering(setup, options, accepted) if task == "answer" else setup


def _with_gold(item: Item, logged: RequestLog, task: TaskName) -> Item:
    (gold, where), (_, found) = logged.golds.get(item.id, (None, f"Request {item.id}")), logged.requests[item.id]
    if found.labels:
        return replace(item, target=None if gold is None else label_of(cell_text(gold)))
    if found.kind == "tools" and gold in ("none", "tie", []) and gold not in item.options:
        return replace(item, gold="tie")
    return graded(item, task, gold, where, found.marks)
