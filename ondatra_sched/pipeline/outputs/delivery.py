"""Brings a model's outputs up to its committed table."""

from collections.abc import Iterator
from dataclasses import replace

from ondatra_sched.errors import OndatraError
from ondatra_sched.pipeline.models.model import Model
from ondatra_sched.pipeline.outputs.exports import FileExport, S3Export
from ondatra_sched.pipeline.outputs.output import Output
from ondatra_sched.pipeline.outputs.push.output import Push
from ondatra_sched.pipeline.workspace import Workspace
from ondatra_sched.project.export_formats import is_url
from ondatra_sched.warehouse.changes import Change


def outputs_of(workspace: Workspace, model: Model) -> list[Output]:
    kinds: dict[str, type[Output]] = {
        **{name: S3Export if is_url(name) else FileExport for name in model.directives.exports},
        **dict.fromkeys(model.directives.pushes, Push),
    }
    return [kind(workspace, model, name) for name, kind in kinds.items()]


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
                delivered.append(f"{output.directive} {output.name} is written")
        except (OndatraError, OSError) as error:
            errors.append(_naming(output, error))
    if receipts != state.exported:
        workspace.store.save(model.key, replace(state, exported=receipts))
    return delivered, errors


def versions_to_catch_up_from(workspace: Workspace) -> Iterator[tuple[str, str]]:
    """Yield the key of a model and the version of it, for each output that takes changes."""
    for model in workspace.graph.models.values():
        receipts = workspace.store.get(model.key).exported
        for output in outputs_of(workspace, model):
            if version := output.catches_up_from(receipts.get(output.name)):
                yield model.key, version


def differences(workspace: Workspace, model: Model) -> Iterator[tuple[str, Change | str]]:
    """Yield the name of each output that is not equal to the model, with its missing change or a reason."""
    for output in outputs_of(workspace, model):
        try:
            if found := output.difference(workspace.store.get(model.key)):
                yield output.name, found
        except (OndatraError, OSError) as error:
            raise _naming(output, error) from None


def _naming(output: Output, error: OndatraError | OSError) -> OndatraError:
    """Return an error that names the output, and that is not taken for one in the model's query."""
    message, hint = (error.message, error.hint) if isinstance(error, OndatraError) else (str(error), "")
    message = message.removeprefix("Invalid Input Error: ")
    return OndatraError(
        message if output.name in message else f"@{output.directive} {output.name}: {message}", hint
    )
