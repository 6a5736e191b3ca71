"""A user's swap: the specs that it asks for, and the account that it gets back."""

from fnmatch import fnmatchcase
from pathlib import Path

from ....agents.runtime.spec import Spec
from ....agents.settings import merge
from ....broker.errors import BadInput, suggest
from ....broker.protocol.frames.control import Swap
from ...config.options import read_settings
from ...config.plan import Plan
from ...config.topology import check_target
from ...storage import sources
from ..fleet.fleet import Fleet


def new_specs(swap: Swap, fleet: Fleet, plan: Plan) -> dict[str, Spec]:
    """Stores the new class's source too."""
    chosen = [m.spec for name, m in fleet.members.items() if fnmatchcase(name, swap.pattern)]
    if not chosen:
        raise BadInput(f"no agent matches {swap.pattern}. {suggest(swap.pattern, fleet.members)}")
    settings = read_settings(swap.assignments)
    listed = {Path(path).name for path in plan.topology.code}
    specs = {}
    for spec in chosen:
        packages = [Path(path) for name, path in spec.origins.items() if name in listed]
        target, home = check_target(swap.target), Path(swap.home)
        update = sources.gather(target, home, packages, plan.folder.code)
        update |= {"settings": settings, "offered": merge(spec.offered, spec.settings)}
        # A class of format 1 stays exempt from the checks while its code is unchanged.
        update["is_checked"] = spec.is_checked or update["bundle"] != spec.bundle
        specs[spec.name] = spec.model_copy(update=update)
    return specs


def describe(accounts: dict[str, dict[str, list[str]]]) -> list[str]:
    """Lines on what became of the agents' attributes. Agents that agree share them."""
    titles = {
        "kept": "kept",
        "new": "new",
        "dropped": "dropped",
        "overriding": "kept, though setup now gives another value",
    }
    lines: dict[str, list[str]] = {}
    for name, account in accounts.items():
        said = [
            f"{title}: {', '.join(account[k])}" for k, title in titles.items() if account.get(k)
        ]
        for line in [*said, *account.get("notes", ())]:
            lines.setdefault(line, []).append(name)
    return [
        line if len(names) == len(accounts) else f"{', '.join(names)}: {line}"
        for line, names in lines.items()
    ]
