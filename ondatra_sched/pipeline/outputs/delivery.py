"""Brings a model's outputs up to its committed table."""

from dataclasses import replace

from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.models.model import Model
from ondatra_sched.pipeline.outputs.file import FileOutput
from ondatra_sched.pipeline.outputs.output import Output
from ondatra_sched.pipeline.workspace import Workspace


def outputs_of(workspace: Workspace, model: Model) -> list[Output]:
    return [FileOutput(workspace, model, name) for name in model.directives.exports]


def deliver(workspace: Workspace, model: Model) -> tuple[list[str], list[OndatraError]]:
    """Return what was delivered, or would be in a dry run, and the errors. One failure stops no other."""
    state, delivered, errors = workspace.store.get(model.key), [], []
    outputs = outputs_of(workspace, model)
    receipts = {
        output.name: state.exported[output.name] for output in outputs if output.name in state.exported
    }
    for output in outputs:
        try:
            if output.is_behind(state, receipts.get(output.name)):
                if not workspace.is_dry:
                    workspace.store.require_writing()
                    receipts[output.name] = output.deliver(state, receipts.get(output.name))
                delivered.append(f"export {output.name} is written")
        except OndatraError as error:
            errors.append(error)
    if receipts != state.exported:
        workspace.store.save(model.key, replace(state, exported=receipts))
    return delivered, errors
