"""Users' own environments: the `[env]` table that names one, and their making and closing."""

import copy
from functools import partial
from typing import Any

from pydantic import BaseModel, BeforeValidator, ConfigDict

from ...broker.errors import BadInput
from ..runtime.closing import close_at_end
from ..settings import Section, parse
from ..source.loading import find, import_source, trying


class External(Section):
    """Every key but `id` is a keyword argument of the environment."""

    model_config = ConfigDict(extra="allow")

    id: str

    def single(self, **more: Any) -> Any:
        """A Gymnasium environment, from an id, `module:id` or `module:factory`."""
        import gymnasium

        source, _, name = self.id.rpartition(":")
        if source:
            import_source(source)  # It may register the id.
        if source and name.isidentifier() and name not in gymnasium.registry:
            env = self._call(find(self.id), more)
        else:
            env = self._call(partial(gymnasium.make, name, disable_env_checker=True), more)
        if hasattr(env, "possible_agents"):
            raise BadInput(f"{self.id} has several agents: use `up central` or `up team`")
        if not hasattr(env, "action_space"):
            raise BadInput(f"{self.id} gave a {type(env).__name__}, not a Gymnasium environment")
        return env

    def parallel(self, **more: Any) -> Any:
        """A PettingZoo environment, from a module with `parallel_env`, or `module:factory`."""
        found = find(self.id) if ":" in self.id else import_source(self.id)
        if not callable(factory := getattr(found, "parallel_env", found)):
            raise BadInput(f"{self.id} has no parallel_env: name a function, as {self.id}:make")
        env = self._call(factory, more)
        if not hasattr(env, "possible_agents") or hasattr(env, "agent_iter"):
            wanted = "a PettingZoo parallel environment with possible_agents"
            raise BadInput(f"{self.id} gave a {type(env).__name__}, not {wanted}")
        return env

    def _call(self, factory: Any, more: dict[str, Any]) -> Any:
        with trying(f"make {self.id}"):
            env = factory(**copy.deepcopy(self.model_extra or {}) | more)
        close_at_end(env)
        return env


def unless_named(rules: type[BaseModel]) -> BeforeValidator:
    """For a field `External | rules`: a table with no id holds the built-in game's rules."""

    def choose(table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        return parse(External if "id" in table else rules, table, "env.")

    return BeforeValidator(choose)
