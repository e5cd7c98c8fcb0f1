"""The source of a class in a notebook or a script, without the code that runs around it."""

import ast
import inspect
import symtable
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import ModuleType

from raysbr.errors import InputError

_Definition = ast.ClassDef | ast.FunctionDef


def source_of(name: str) -> str:
    """A module with the latest definition of `name`, and of all that it refers to."""
    return _Cells(sys.modules["__main__"]).module_with(name)


class _Cells:
    def __init__(self, main: ModuleType) -> None:
        self.values = vars(main)
        self.imports: dict[str, list[str]] = {}
        self.definitions: dict[str, list[ast.stmt]] = {}
        for cell in _texts(main):
            with suppress(SyntaxError):
                for statement in _top_level(ast.parse(cell).body):
                    self._read(statement)

    def _read(self, statement: ast.stmt) -> None:
        if isinstance(statement, _Definition):
            self.definitions[statement.name] = [statement]
        elif isinstance(statement, ast.Assign):
            for target in statement.targets:  # such as Mine.encode = other
                owner = getattr(target, "value", None)
                if isinstance(owner, ast.Name) and owner.id in self.definitions:
                    self.definitions[owner.id].append(statement)
        elif isinstance(statement, ast.Import | ast.ImportFrom):
            for alias in statement.names:
                name, line = alias.asname or alias.name.partition(".")[0], ast.unparse(alias)
                if isinstance(statement, ast.ImportFrom):
                    self.imports[name] = [f"from {statement.module} import {line}"]
                elif alias.asname:
                    self.imports[name] = [f"import {line}"]
                else:  # `import a.b` and `import a.c` add up.
                    self.imports.setdefault(name, []).append(f"import {line}")

    def module_with(self, name: str) -> str:
        future = [each for lines in self.imports.values() for each in lines if "__future__" in each]
        return "\n".join(dict.fromkeys([*future, *self._statements(name, name, set())])) + "\n"

    def _statements(self, name: str, model: str, seen: set[str]) -> Iterator[str]:
        """Those that it needs come first."""
        if name in seen or name not in self.values or name.startswith("__"):
            return
        seen.add(name)
        value = self.values[name]
        is_own = getattr(value, "__module__", None) == "__main__"
        if is_own and name in self.definitions and getattr(value, "__name__", None) == name:
            source = "\n".join(map(ast.unparse, self.definitions[name]))
            for other in sorted(self._used_in(symtable.symtable(source, name, "exec"))):
                yield from self._statements(other, model, seen)
            yield source
        elif _is_literal(value):
            if "inf" in repr(value) or "nan" in repr(value):
                yield "from math import inf, nan"
            yield f"{name} = {value!r}"
        elif name in self.imports and not is_own:
            yield from sorted(self.imports[name])
        else:
            raise InputError(
                f"{model} uses {name}, whose source cannot be sent to the workers. A model may "
                "use imports, classes, functions and plain values such as numbers. Make "
                f"{name} one of those, or move the model to a file"
            )

    def _used_in(self, scope: symtable.SymbolTable) -> set[str]:
        # A class reads a global that it also assigns, as in `Config = Config`.
        shadowed = self.definitions.keys() if scope.get_type() == "class" else ()
        names = {
            each.get_name()
            for each in scope.get_symbols()
            if each.is_referenced() and (each.is_global() or each.get_name() in shadowed)
        }
        return names.union(*map(self._used_in, scope.get_children()))


def _texts(main: ModuleType) -> list[str]:
    """IPython keeps the cells that have run, with their magics turned into Python."""
    if cells := getattr(main, "_ih", None):
        return list(cells)
    try:
        return [inspect.getsource(main)]
    except (OSError, TypeError):
        raise InputError(
            "Python keeps no source for this prompt: put the model in a file"
        ) from None


def _top_level(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test):
            yield from statement.body
        else:
            yield statement


def _is_literal(value: object) -> bool:
    if isinstance(value, list | tuple | dict):
        parts = value.items() if isinstance(value, dict) else value
        return type(value) in (list, tuple, dict) and all(map(_is_literal, parts))
    return value is None or type(value) in (bool, int, float, str)
