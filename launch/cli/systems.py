"""The options and examples that the systems declare, as parts of `up` and `sweep`."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, override

import click

if TYPE_CHECKING:
    from ..config.systems import Option, System


def _systems() -> list[System]:
    from ..config.systems import all_systems

    return all_systems()


source_argument = click.argument(
    "source", default=lambda: _systems()[0].name, metavar="[SYSTEM|FILE.toml]"
)


class SystemCommand(click.Command):
    """Reads the declarations only when it is used, so that other commands start sooner.

    In its help, `{examples}` stands for a line for each system.
    """

    @override
    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*self._declared, *super().get_params(ctx)]

    @override
    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        is_up = self.name == "up"
        lines = (
            f"agentctl {self.name} {example:23}" + (f"   {system.summary}" if is_up else "")
            for system in _systems()
            if (example := system.examples.get(str(self.name)))
        )
        self.help = str(self.help).replace("{examples}", "\n  ".join(lines))
        super().format_help_text(ctx, formatter)

    @cached_property
    def _declared(self) -> list[click.Option]:
        by_name: dict[str, dict[str, Option]] = {}
        for system in _systems():
            for name, option in system.options.items():
                by_name.setdefault(name, {})[system.name] = option
        return [_as_click(name, by_system) for name, by_system in by_name.items()]


def _as_click(name: str, by_system: dict[str, Option]) -> click.Option:
    """Systems may share an option's name, each with its own setting and help."""
    first, *others = by_system.values()
    if any(_type(option).to_info_dict() != _type(first).to_info_dict() for option in others):
        raise TypeError(f"{' and '.join(by_system)} must give --{name} the same type and limits")
    by_help: dict[str, list[str]] = {}
    for system, option in by_system.items():
        by_help.setdefault(option.help, []).append(system)
    text = " ".join(f"{', '.join(systems)}: {said}" for said, systems in by_help.items())
    flag = f"--{name.replace('_', '-')}"
    is_many = first.type == "lists"
    return click.Option(
        [flag], type=_type(first), metavar=first.metavar, help=text, multiple=is_many
    )


def _type(option: Option) -> Any:
    if option.choices:
        return click.Choice(option.choices, case_sensitive=False)
    ranges = {"int": click.IntRange, "float": click.FloatRange}
    return ranges[option.type](option.min, option.max) if option.type in ranges else click.STRING
