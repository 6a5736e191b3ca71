"""The `[env]` table that names a user's environment, and finding what it names."""

import copy
import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
from pydantic import BaseModel, BeforeValidator, ConfigDict

from ...broker.errors import BadInput
from ...envs import BatchedEnv
from ..settings import Section, parse
from ..source.loading import extends, find, import_source, trying

_PETTINGZOO = ("atari/", "butterfly/", "classic/", "sisl/")
TURN_BASED = (
    "is played in turns, and a team's members act at once. If each acts once in every cycle, "
    "name a function that wraps it in pettingzoo.utils.aec_to_parallel"
)


class External(Section):
    """Every key but `id` is a keyword argument of the environment."""

    model_config = ConfigDict(extra="allow")

    id: str
    """Your environment, as `--env` takes it. Other keys of `[env]` are then its arguments."""

    def maker(self) -> tuple[Callable[..., Any], bool]:
        """What makes it, and whether that is a `BatchedEnv`, which takes `games` and `rng`."""
        with trying(f"make {self.id}"):
            found = self._find()
        is_batched = extends(getattr(found, "func", found), BatchedEnv)

        def make(*arguments: Any, **more: Any) -> Any:
            with trying(f"make {self.id}"):
                return found(*arguments, **copy.deepcopy(self.model_extra or {}) | more)

        return make, is_batched

    def _find(self) -> Callable[..., Any]:
        source, _, name = self.id.rpartition(":")
        if source == "vmas":
            return _vmas(name)
        if source:
            import_source(source)  # It may register the id.
        is_code = all(map(str.isidentifier, name.split("."))) and not _is_in_gymnasium(name)
        if not is_code:
            return _registered(name)
        found = find(self.id) if source else import_source(name)
        if any(base.__name__ == "BaseScenario" for base in getattr(found, "__mro__", ())):
            return _vmas(found)
        if not callable(factory := getattr(found, "parallel_env", found)):
            if hasattr(found, "raw_env"):
                raise BadInput(f"{self.id} {TURN_BASED}")
            raise BadInput(f"{self.id} has no parallel_env: name a function, as {self.id}:make")
        return factory


def unless_named(rules: type[BaseModel], **by_key: type[BaseModel]) -> BeforeValidator:
    """For a field `External | rules`: a table with no id holds the built-in game's rules.

    Those are another game's if the table has one of the keys in `by_key`.
    """

    def choose(table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        kinds = ({"id": External} | by_key).items()
        return parse(next((kind for key, kind in kinds if key in table), rules), table, "env.")

    return BeforeValidator(choose)


def _is_in_gymnasium(name: str) -> bool:
    return any(name in (key, spec.name) for key, spec in gymnasium.registry.items())


def _registered(name: str) -> Callable[..., Any]:
    if name not in gymnasium.registry:
        pettingzoo = importlib.import_module("pettingzoo")
        is_parallel = name in getattr(pettingzoo, "parallel_registry", ())
        if not is_parallel and name in getattr(pettingzoo, "aec_registry", ()):
            raise BadInput(f"{name} {TURN_BASED}")
        if is_parallel or name.startswith(_PETTINGZOO):
            return partial(pettingzoo.make, "parallel", name)
    return partial(_from_gymnasium, name)


def _from_gymnasium(name: str, /, **keywords: Any) -> Any:
    try:
        return gymnasium.make(name, disable_env_checker=True, **keywords)
    except (gymnasium.error.NameNotFound, gymnasium.error.NamespaceNotFound) as error:
        remedy = f"If a package registers it, give --env PACKAGE:{name}"
        raise BadInput(f"cannot make {name}: {error} {remedy}") from None


def _vmas(scenario: Any) -> Callable[..., Any]:
    from ...envs.adapters.vmas import Vmas

    return partial(Vmas, scenario=scenario)
