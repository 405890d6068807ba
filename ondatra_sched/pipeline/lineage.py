"""Tells whether an edit may have changed the values of rows that a table with history already holds."""

from collections.abc import Iterable

from ondatra_sched.digest import digest
from ondatra_sched.pipeline.recipe import authored
from ondatra_sched.pipeline.state.store import SCRIPT, State, Store


def lineage_of(store: Store, inputs: Iterable[str]) -> str:
    """Sum up what the user wrote in every table above these. They themselves are left out."""
    recipes, waiting = {}, [above for key in inputs for above in store.get(key).inputs]
    while waiting:
        if (key := waiting.pop()) not in recipes:
            state = store.get(key)
            # A model that reads nothing is itself the data, and editing it is how rows come and go.
            reads = state.inputs or state.sources.keys() - {SCRIPT}
            recipes[key] = sorted(authored(state.recipe).items()) if reads else []
            waiting += state.inputs
    return digest(sorted(recipe for recipe in recipes.values() if any(value for _, value in recipe)))


def is_edited(before: State, now: State) -> bool:
    """Tell whether the user changed a query, a setting or the time zone."""
    return (authored(before.recipe), before.lineage) != (authored(now.recipe), now.lineage) or any(
        before.recipe.get(part, now.recipe[part]) != now.recipe[part] for part in ("settings", "zone")
    )
