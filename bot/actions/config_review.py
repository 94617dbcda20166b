"""Compares a config with what is stored, since a file that is right in itself may not fit the runs and blueprints."""

from collections.abc import Collection, Iterator

from sqlalchemy import Connection

from bot.actions import budgets
from bot.config.schema import Config
from engine.blueprints import library
from engine.budget.named import Budgets
from engine.run import listing
from engine.run.listing import Run
from engine.schema.blueprint import Blueprint
from engine.values import Refusal

MOST_NAMED = 10  # runs in one refusal


def require_unused(connection: Connection, removed_models: Collection[str]) -> None:
    """Raises Refusal if an unfinished run needs one of these models. Without it, the run would fail when it resumes."""
    if not removed_models:
        return
    live = [run for run in listing.search(connection, live=True) if run.blueprint_id]  # a very old run may have none
    needs = {run.id: _models_of(_blueprint_of(connection, run)) for run in live}
    problems = []
    for model in sorted(removed_models):
        if runs := [run_id for run_id, models in needs.items() if model in models]:
            more = f" and {len(runs) - MOST_NAMED} more" if runs[MOST_NAMED:] else ""
            problems.append(
                f"models.{model}: it is gone, but unfinished runs need it: {', '.join(runs[:MOST_NAMED])}{more}."
                " Keep it until they have ended, or end them with `purser stop`."
            )
    if problems:
        raise Refusal("\n".join(problems), code="model_in_use")


def warnings(connection: Connection, config: Config) -> Iterator[str]:
    """What won't work under a config that is in force. None of it is an error, since the console can mend each."""
    for name, hook in config.hooks.items():
        if problem := problem_for_a_hook(connection, hook.blueprint):
            yield f"The hook {name} can't start runs. {problem}"
    for name, budget in Budgets(config.budgets).in_force(connection).items():
        yield from (f"The budget {name}: {why}" for why in budgets.unknown_names(connection, config, budget))
    for revision in library.listed(connection):
        if missing := _models_of(revision.blueprint) - config.models.keys():
            yield (
                f"The blueprint {revision.name} can't start runs without [models.{min(missing)}]."
                f" Give it another model, or run: purser blueprint archive {revision.name}"
            )


def problem_for_a_hook(connection: Connection, blueprint_name: str) -> str | None:
    """Why a hook can't start runs on this blueprint, if it can't."""
    try:
        blueprint = library.usable(library.named(connection, blueprint_name)).blueprint
    except Refusal as refusal:
        return str(refusal)
    if any(stage.charge == "personal" for stage in blueprint.used_stages):
        return f"The blueprint {blueprint_name} is charged to a person's own key, and a hook has none."
    return None


def _blueprint_of(connection: Connection, run: Run) -> Blueprint:
    name = library.current(connection, run.blueprint_id).name  # it may have been renamed
    blueprint = library.named(connection, name, run.revision).blueprint
    return blueprint.model_copy(update={"pipeline": "direct"}) if run.direct else blueprint


def _models_of(blueprint: Blueprint) -> set[str]:
    return {stage.model for stage in blueprint.used_stages}
