"""All that it takes to build one agent in a new process, and the building of it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from ..broker.mistakes import BadInput
from .loading import extends, find_class, use_bundle
from .settings import Section, check_keys, merge, parse

if TYPE_CHECKING:
    from .agent import Agent


class Spec(Section):
    name: str
    role: str
    """The name of its entry in the topology."""
    target: str
    """`/path/file.py:Class` or `package.module:Class`."""
    bundle: str | None = None
    """The folder under the run's `code/` that holds the user's source."""
    origins: dict[str, str] = {}  # noqa: RUF012
    """Where each file or package in the bundle was read from."""
    device: str | None = None
    threads: int = 1
    settings: dict[str, Any] = {}  # noqa: RUF012
    offered: dict[str, Any] = {}  # noqa: RUF012
    """Settings that the class takes if it declares them: shared sections, or a predecessor's."""

    @property
    def class_name(self) -> str:
        """The target without its folders."""
        return self.target.rpartition("/")[2]

    def load(self, code: Path) -> tuple[type[Agent], BaseModel]:
        """Imports the class, from the stored source if it has any, and checks its settings."""
        from .agent import Agent

        if self.bundle:
            use_bundle(code / self.bundle)
        found = find_class(self.target, Agent)
        if not extends(found.Settings, BaseModel):
            raise BadInput(f"{found.__name__}.Settings must extend pydantic.BaseModel")
        return found, self._check_settings(found.Settings)

    def _check_settings(self, model: type[BaseModel]) -> BaseModel:
        taken = {key: value for key, value in self.offered.items() if key in model.model_fields}
        prefix = f"agents.{self.role}.settings."
        check_keys(model, self.settings, prefix)
        return parse(model, merge(taken, self.settings), "" if taken else prefix)
