"""The options and examples that the systems declare, as parts of `up` and `sweep`."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, override

import click

from . import completion

if TYPE_CHECKING:
    from ..config.systems import Option, System


def _systems() -> list[System]:
    from ..config.systems import all_systems

    return all_systems()


source_argument = click.argument(
    "source",
    default=lambda: _systems()[0].name,
    metavar="[SYSTEM|FILE.toml]",
    shell_complete=completion.systems,
)


class SystemCommand(click.Command):
    """Reads the declarations only when it is used, so that other commands start sooner.

    In its help, `{examples}` stands for a line for each system. The options are grouped by the
    systems that have them, and `SYSTEM --help` shows only that one's.
    """

    _only: System | None = None

    @override
    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*self._declared.values(), *super().get_params(ctx)]

    @override
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        from ..config.systems import named

        self._only = named(args[0]) if args else None
        return super().parse_args(ctx, args)

    @override
    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        lines = (
            f"agentctl {self.name} {example:23}" + f"   {summary}" * (self.name == "up")
            for system in _systems()
            for example, summary in _examples(system, str(self.name))
        )
        self.help = str(self.help).replace("{examples}", "\n  ".join(lines))
        super().format_help_text(ctx, formatter)

    @override
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[tuple[str, ...], list[tuple[str, str]]] = {}
        for (name, said), systems in _by_help([self._only] if self._only else _systems()).items():
            flag, _ = self._declared[name].get_help_record(ctx) or ("", "")
            titles = tuple("/".join([own.name, *own.aliases]) for own in systems)
            groups.setdefault(titles, []).append((flag, said))
        options = (own for own in super().get_params(ctx) if isinstance(own, click.Option))
        common = (option.get_help_record(ctx) for option in options)
        sections = {f"Options of {', '.join(k)}": groups[k] for k in sorted(groups, key=len)}
        for title, rows in (sections | {"Options of all": list(filter(None, common))}).items():
            with formatter.section(title):
                formatter.write_dl(rows)

    @cached_property
    def _declared(self) -> dict[str, click.Option]:
        by_name: dict[str, dict[str, Option]] = {}
        for system in _systems():
            for name, option in system.options.items():
                by_name.setdefault(name, {})[system.name] = option
        return {name: _as_click(name, by_system) for name, by_system in by_name.items()}


def _examples(system: System, command: str) -> Iterator[tuple[str, str]]:
    if example := system.examples.get(command):
        yield example, system.summary
    if command == "up" and system.external_summary:
        yield f"{system.aliases[0]} --env ID", system.external_summary


def _by_help(systems: list[System]) -> dict[tuple[str, str], list[System]]:
    found: dict[tuple[str, str], list[System]] = {}
    for system in systems:
        for name, option in system.options.items():
            found.setdefault((name, option.help), []).append(system)
    return found


def _as_click(name: str, by_system: dict[str, Option]) -> click.Option:
    """Systems may share an option's name, each with its own setting and help."""
    first, *others = by_system.values()
    if any(_type(option).to_info_dict() != _type(first).to_info_dict() for option in others):
        raise TypeError(f"{' and '.join(by_system)} must give --{name} the same type and limits")
    flag, is_many = f"--{name.replace('_', '-')}", first.type == "lists"
    return click.Option([flag], type=_type(first), metavar=first.metavar, multiple=is_many)


def _type(option: Option) -> Any:
    if option.choices:
        return click.Choice(option.choices, case_sensitive=False)
    ranges = {"int": click.IntRange, "float": click.FloatRange}
    return ranges[option.type](option.min, option.max) if option.type in ranges else click.STRING
