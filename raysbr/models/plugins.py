"""Users' own models. Their source travels as text, so workers need no install."""

import atexit
import hashlib
import importlib
import inspect
import shutil
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from pydantic import BaseModel

from raysbr.errors import InputError
from raysbr.models.base import Model
from raysbr.models.notebook_source import source_of
from raysbr.redaction import describe

ENTRY_POINTS = "raysbr.models"


class Plugin(BaseModel):
    name: str  # ends in a digest of the code, so that edited code is another model
    module: str
    attribute: str
    files: dict[str, str]
    space: Path | None = None

    def load(self) -> type[Model]:
        """Runs the code."""
        folder = Path(tempfile.mkdtemp(prefix="raysbr-model-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        for name, source in self.files.items():
            file = (folder / name).resolve()
            if not file.is_relative_to(folder.resolve()):
                raise InputError(f"{self.name} holds a file outside its folder: {name}")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(source, encoding="utf-8")
        try:
            with _imports_from(folder, self.module.partition(".")[0]):
                kind = getattr(importlib.import_module(self.module), self.attribute, None)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            line = "".join([f", line {f.lineno}" for f in frames if str(folder) in f.filename][-1:])
            raise InputError(f"cannot load {self.name}{line}: {describe(error)}") from None
        if not (isinstance(kind, type) and issubclass(kind, Model)):
            raise InputError(
                f"{self.name}: the file has no subclass of Model named {self.attribute}"
            )
        return kind


@contextmanager
def _imports_from(folder: Path, package: str) -> Iterator[None]:
    """This copy of the package is imported, even where another version is installed or loaded."""

    def take_modules() -> dict[str, ModuleType]:
        names = [name for name in sys.modules if name.partition(".")[0] == package]
        return {name: sys.modules.pop(name) for name in names}

    others = take_modules()
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        if others:
            take_modules()
            sys.modules.update(others)


def from_file(reference: str) -> Plugin:
    written, _, attribute = reference.rpartition(":")
    path = Path(written).expanduser()
    try:
        source = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read the model {path}: {describe(error)}") from None
    return _from_source(source, attribute, path.resolve().with_suffix(".yaml"))


def _from_source(source: str, attribute: str, space: Path | None) -> Plugin:
    module = f"raysbr_model_{_digest(source)}"
    return Plugin(
        name=f"{attribute.lower()}@{_digest(source)}",
        module=module,
        attribute=attribute,
        files={f"{module}.py": source},
        space=space,
    )


def entry_point_names() -> list[str]:
    return sorted(metadata.entry_points(group=ENTRY_POINTS).names)


def from_entry_point(name: str) -> Plugin:
    point = metadata.entry_points(group=ENTRY_POINTS)[name]
    return _from_package(name, point.module, point.attr)


def from_class(kind: type[Model]) -> Plugin:
    name, module = kind.__name__, sys.modules.get(kind.__module__)
    if getattr(module, name, None) is not kind:
        raise InputError(
            f"workers could not find the class {kind.__qualname__}. Define it at the top level of "
            "a cell or a file, and give the class that now has its name"
        )
    if kind.__module__ == "__main__":
        return _from_source(source_of(name), name, None)
    if "." in kind.__module__ or hasattr(module, "__path__"):
        return _from_package(name.lower(), kind.__module__, name)
    return from_file(f"{inspect.getfile(kind)}:{name}")


def _from_package(name: str, module: str, attribute: str) -> Plugin:
    package, *inner = module.split(".")
    # Not by importing it, since a stored version of the package may be the loaded one.
    spec = PathFinder.find_spec(package) or find_spec(package)
    if spec is None or spec.origin is None:
        raise InputError(f"cannot load the model {name}: its package {package} is not installed")
    top = Path(spec.origin)
    own = top.parent.joinpath(*inner) if inner else top
    own = own / "__init__.py" if own.is_dir() else own
    is_package = top.name == "__init__.py"
    root = top.parent.parent if is_package else top.parent
    paths = sorted(top.parent.rglob("*.py")) if is_package else [top]
    files = {path.relative_to(root).as_posix(): path.read_text("utf-8-sig") for path in paths}
    return Plugin(
        name=f"{name}@{_digest(repr(files))}",
        module=module,
        attribute=attribute,
        files=files,
        space=own.with_suffix(".yaml"),
    )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
