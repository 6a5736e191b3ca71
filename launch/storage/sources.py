"""Users' source, copied into the run folder so that later edits cannot change a recovery."""

import ast
import hashlib
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ...agents.runtime.spec import Spec
from ...agents.source import given
from ...agents.source.paths import inside
from ...broker.errors import BadInput
from .files import replacing

MAX_BYTES = 64 << 20


def gather(target: str, home: Path, packages: Iterable[Path], code: Path) -> dict[str, Any]:
    """Stores a class's file, what it imports from beside it, and `packages`.

    Returns the fields of a `Spec` that say where they are.
    """
    if target in given.classes:
        return {"target": target, "bundle": None, "origins": {}}
    source, _, name = target.rpartition(":")
    found = list(map(_existing, packages))
    if source.endswith(".py"):
        found.insert(0, file := _existing(home / source))
        target = f"{file}:{name}"
    else:
        found += beside(home, [source])
    origins: dict[str, Path] = {}
    for path in found:  # The list grows as neighbours are found.
        if path.name not in origins:
            origins[path.name] = path
            found += beside(path.parent, _imports(path))
    bundle = store(_read_all(origins.values()), code) if origins else None
    return {"target": target, "bundle": bundle, "origins": {n: str(p) for n, p in origins.items()}}


def reread(spec: Spec, code: Path) -> tuple[Spec, list[str]]:
    """The spec with today's version of each original that still exists, and those that changed."""
    if not spec.bundle:
        return spec, []
    bundle = spec.stored(code)
    stored = {name: bundle / name for name in spec.origins}
    current = {name: Path(path) for name, path in spec.origins.items() if Path(path).exists()}
    changed = [path for name, path in current.items() if _read(path) != _read(stored[name])]
    for path in changed:  # Mended code may import a neighbour that it did not before.
        current = {new.name: new for new in beside(path.parent, _imports(path))} | current
    origins = spec.origins | {name: str(path) for name, path in current.items()}
    update = {"bundle": store(_read_all((stored | current).values()), code), "origins": origins}
    return spec.model_copy(update=update), list(map(str, changed))


def stored_files(code: Path, bundle: str) -> dict[str, bytes]:
    """What `store` takes to make the same bundle on another machine."""
    origins = [path for path in sorted((code / bundle).iterdir()) if path.name != "__pycache__"]
    return _read_all(origins)


def _existing(path: Path) -> Path:
    if not path.exists():
        raise BadInput(f"{path} does not exist")
    return path.resolve()


def beside(home: Path, modules: Iterable[str]) -> Iterator[Path]:
    for top in sorted({module.partition(".")[0] for module in modules} - {"agentctl"}):
        if (home / top / "__init__.py").is_file():
            yield home / top
        elif (home / f"{top}.py").is_file():
            yield home / f"{top}.py"


def _imports(path: Path) -> Iterator[str]:
    for name, text in _read(path).items():
        try:
            nodes = ast.walk(ast.parse(text)) if name.endswith(".py") else ()
        except SyntaxError, ValueError:
            continue  # The agent's process reports it, if the file is ever imported.
        for node in nodes:
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module


def _read(origin: Path) -> dict[str, bytes]:
    """Every file of a module or package, by its path from the folder that holds it."""
    files, size = {}, 0
    for path in sorted(origin.rglob("*")) if origin.is_dir() else [origin]:
        parts = path.relative_to(origin).parts
        if path.is_file() and not any(p.startswith(".") or p == "__pycache__" for p in parts):
            if (size := size + path.stat().st_size) > MAX_BYTES:
                raise BadInput(f"{origin} holds more than {MAX_BYTES >> 20} MiB: move its data out")
            files[str(path.relative_to(origin.parent))] = path.read_bytes()
    return files


def _read_all(origins: Iterable[Path]) -> dict[str, bytes]:
    ordered = sorted(origins, key=lambda path: path.name)
    return {name: data for path in ordered for name, data in _read(path).items()}


def store(files: dict[str, bytes], code: Path) -> str:
    """Writes a bundle into the folder `code`, and returns its name, which its contents decide."""
    digest = hashlib.sha256()
    for name, data in files.items():
        digest.update(f"{name}\0{len(data)}\0".encode() + data)
    bundle, draft = code / digest.hexdigest()[:12], code / ".draft"
    if not bundle.exists():
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        for name, data in files.items():
            path = inside(draft, name)  # On a joined machine, the names come from the run.
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path, durable=True) as file:
                file.write(data)
        draft.rename(bundle)
    return bundle.name
