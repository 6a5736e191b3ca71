"""An agent's class, settings and device, and loading that class."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel

from ...broker.errors import BadInput
from ..settings import Section, as_table, check_keys, merge, parse
from ..source.loading import extends, find_class, use_bundle
from ..source.paths import check_file_name, inside

if TYPE_CHECKING:
    from ..agent import Agent

# A spec is read back from checkpoints and cards, and paths are made from these.
type FileName = Annotated[str, AfterValidator(check_file_name)]
type OnFailure = Literal["rewind", "restart", "leave"]


class Spec(Section):
    name: FileName
    role: str
    """The name of its entry in the topology."""
    target: str
    """`/path/file.py:Class` or `package.module:Class`."""
    bundle: FileName | None = None
    """The folder under the run's `code/` that holds the user's source."""
    origins: dict[FileName, str] = {}  # noqa: RUF012
    """Where each file or package in the bundle was read from."""
    is_checked: bool = True
    """Whether `check_class` applies. It does not to a class from a run of format 1."""
    device: str | None = None
    threads: int = 1
    on_failure: OnFailure = "rewind"
    pinned: bool = False
    host: str | None = None
    """The one machine that may run it. A `pinned` agent gets that where it first starts."""
    settings: dict[str, Any] = {}  # noqa: RUF012
    offered: dict[str, Any] = {}  # noqa: RUF012
    """Settings that the class takes if it declares them: shared sections, or a predecessor's."""

    @property
    def class_name(self) -> str:
        """The target without its folders."""
        return self.target.rpartition("/")[2]

    def stored(self, code: Path) -> Path:
        """The folder of its bundle, in the run's folder `code`."""
        bundle = inside(code.parent, Path(code.name, self.bundle or ""))
        if not bundle.is_dir():
            raise BadInput(f"{bundle}, the stored code of {self.name}, is missing")
        for path in bundle.rglob("*"):
            inside(bundle, path.relative_to(bundle))
        return bundle

    def load(self, code: Path) -> tuple[type[Agent], BaseModel]:
        """Imports the class, from the stored source if it has any, and checks its settings."""
        from ..agent import Agent

        if self.bundle:
            use_bundle(self.stored(code))
        found = find_class(self.target, Agent)
        if not extends(found.Settings, BaseModel):
            raise BadInput(f"{found.__name__}.Settings must extend pydantic.BaseModel")
        return found, self._check_settings(found.Settings)

    def inspect(self, code: Path) -> tuple[set[str], dict[str, Any]]:
        """The keys that the class declares, and all its settings, for a command's own process.

        The user's module neither reads that command's arguments nor prints into its JSON.
        """
        arguments, sys.argv = sys.argv, sys.argv[:1]
        try:
            with redirect_stdout(sys.stderr):
                _, settings = self.load(code)
        finally:
            sys.argv = arguments
        return set(type(settings).model_fields), as_table(settings)

    def _check_settings(self, model: type[BaseModel]) -> BaseModel:
        taken = {key: value for key, value in self.offered.items() if key in model.model_fields}
        prefix = f"agents.{self.role}.settings."
        check_keys(model, self.settings, prefix)
        return parse(model, merge(taken, self.settings), "" if taken else prefix)
