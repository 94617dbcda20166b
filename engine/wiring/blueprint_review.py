"""Checks a blueprint against the models and tools, so that a mistake shows at once and not in the middle of a run."""

from typing import TYPE_CHECKING

from engine.money import dollars, micro
from engine.schema.blueprint import Blueprint, Policy, Stage
from engine.values import Refusal, did_you_mean

if TYPE_CHECKING:
    from engine.services import Services

# Far above any sensible value. They are not in the schema, which must read whatever an earlier release accepted.
_HIGHEST = {"max_repeat_passes": 1_000, "max_compose_attempts": 1_000}
_HIGHEST_IN_A_STAGE = {"max_tool_calls": 1_000_000, "max_iterations": 1_000_000, "condense_at_tokens": 1_000_000_000}
_HIGHEST_CLAUDE_TEMPERATURE = 1


def problems(services: "Services", blueprint: Blueprint) -> dict[str, str]:
    """Each key that can't work, with the reason."""
    found = policy_problems(services, blueprint)
    for name, stage in blueprint.stages.items():
        found |= {f"{name}.{key}": why for key, why in stage_problems(services, name, stage).items()}
    return found


def out_of_range(services: "Services", blueprint: Blueprint) -> dict[str, str]:
    """Each key whose value is too high, with the reason. Saving refuses these values; start-up accepts them."""
    found, budget = _above(blueprint, _HIGHEST), blueprint.budget
    if budget.hint > budget.cap:
        found["budget.hint_usd"] = f"{dollars(budget.hint)} is more than the cap of {dollars(budget.cap)}."
    for name, stage in blueprint.stages.items():
        in_stage = _above(stage, _HIGHEST_IN_A_STAGE)
        if model := services.catalog.models.get(stage.model):
            if not model.takes_tool_call_limit:
                in_stage.pop("max_tool_calls", None)
            if "max_tokens" in stage.model_fields_set and stage.max_tokens > model.context_tokens:
                in_stage["max_tokens"] = f"{model.settings.model} has a window of {model.context_tokens:,} tokens."
            if "claude" in model.known_as.lower() and (stage.temperature or 0) > _HIGHEST_CLAUDE_TEMPERATURE:
                in_stage["temperature"] = f"{model.settings.model} takes 0 to {_HIGHEST_CLAUDE_TEMPERATURE}."
        found |= {f"{name}.{key}": why for key, why in in_stage.items()}
    return found


def _above(section: Blueprint | Stage, highest: dict[str, int]) -> dict[str, str]:
    return {key: f"should be at most {most:,}." for key, most in highest.items() if getattr(section, key) > most}


def own_tools(services: "Services") -> list[str]:
    """Every tool that a permission can name, apart from those of MCP servers."""
    in_a_chat = ("start_task", "memory", "search_past", "spending", "read_channel")
    for_schedules = ("propose_schedule", "schedules", "remind", "keep_note")
    return [*services.toolbox.classes, *in_a_chat, *for_schedules, "stay_silent", "search_library"]


def policy_problems(services: "Services", policy: Policy) -> dict[str, str]:
    found = {}
    if unknown := [name for name in policy.secrets if name not in services.settings.secrets]:
        found["secrets"] = f"[secrets] in the config has no {unknown[0]}."
    known = own_tools(services)
    for role, rules in policy.permissions.items():
        for tool in rules:
            # A rule that matches nothing would leave the tool that it was meant for unguarded.
            from_mcp = any(tool.startswith(server) for server in services.settings.mcp)
            if tool not in known and "*" not in tool and not from_mcp:
                found[f"permissions.{role}.{tool}"] = f"There is no such tool.{did_you_mean(tool, known)}"
    return found


def stage_problems(services: "Services", kind: str, stage: Stage) -> dict[str, str]:
    found = services.toolbox.problems(kind, stage)
    try:
        model = services.catalog[stage.model]
    except Refusal as refusal:
        return found | {"model": str(refusal)}
    name, given = model.settings.model, stage.model_fields_set
    if model.price is None:
        return found | {"model": f"{name} only transcribes."}
    if "max_tokens" in given and stage.max_tokens > model.max_output_tokens:
        found["max_tokens"] = f"{name} writes at most {model.max_output_tokens:,} tokens."
    if stage.tool_choice == "required":
        if not model.calls_tools or model.entry.get("supports_forced_tool_use") is False:
            found["tool_choice"] = f'{name} can\'t be forced to call a tool; use "auto".'
        elif kind in ("execute", "compose") and not services.toolbox.names(stage):
            found["tool_choice"] = '"required" needs at least one tool.'
    if "prompt_cache" in given and stage.prompt_cache and model.entry.get("supports_prompt_caching") is False:
        found["prompt_cache"] = f"{name} has no prompt cache."
    return found | services.provider.objections(model, stage)


def cap_warning(services: "Services", blueprint: Blueprint) -> str | None:
    """Warns if `admin_above_usd` is below the cap. That setting limits raises, not what a member may spend."""
    budget, key, usd = blueprint.budget, "budget.admin_above_usd", blueprint.budget.admin_above_usd
    if usd is None:
        key, usd = "admin_above_usd under [limits]", services.settings.limits.admin_above_usd
    if not usd or micro(usd) >= budget.cap:  # 0 plainly means that every raise needs an admin
        return None
    return (
        f"Any member may spend the cap of {dollars(budget.cap)}, although {key} is {dollars(micro(usd))}. "
        "To have an admin asked sooner, lower budget.cap_usd."
    )


def unsupported(services: "Services", blueprint: Blueprint) -> dict[str, str]:
    """Attached tools that their stage's model can't use, as "stage: tool", each with the reason."""
    return {
        f"{name}: {tool}": why
        for name, stage in blueprint.stages.items()
        if stage.model in services.catalog.models
        for tool, why in services.toolbox.unsupported(stage, services.catalog[stage.model]).items()
    }
