"""A hash of a user's class, which changes when they edit it.

It is taken from the compiled code and not from files. So it is that of the code that runs, in a notebook too, and
comments and the rest of the file do not count.
"""

import inspect
import sys
from collections.abc import Sequence
from dataclasses import is_dataclass
from functools import cached_property, partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

from teachtext.base.files import digest

CONSTANTS = (str, bytes, int, float, complex, type(None))


def code_hash(component: type) -> str:
    """Of the class and its bases, and of the user's functions, classes and constants that their code names."""
    return digest(_Description(component.__module__.partition(".")[0]).of(component))


class _Description:
    """Describes objects as JSON values. What an installed library defines is known by its name alone."""

    def __init__(self, package: str) -> None:
        self.package = package
        self.visited: dict[tuple, Any] = {}  # It holds each object, so that no other gets its id.

    def of(self, value: Any, names: Sequence[str] = ()) -> Any:
        """`names` are those that the code at hand uses, and so all that it can take from a module."""
        if isinstance(value, CONSTANTS):
            return repr(value)
        if isinstance(value, tuple):
            return list(map(self.of, value))
        if isinstance(value, set | frozenset):
            return sorted(digest(self.of(item)) for item in value)
        if (visit := (id(value), *names)) in self.visited:
            return "again"
        self.visited[visit] = value
        if isinstance(value, list | dict):
            return self.of(tuple(value.items() if isinstance(value, dict) else value))
        if isinstance(value, CodeType):
            return [value.co_code.hex(), value.co_names, self.of(value.co_consts)]
        if isinstance(value, ModuleType):
            return self._named(vars(value), names) if self._is_own(value.__name__) else value.__name__
        if isinstance(value, type):
            return self._class(value) if self._is_own(value.__module__) else value.__qualname__
        if isinstance(value, partial):
            return self.of((value.func, value.args, value.keywords))
        if isinstance(value, property):
            return self.of(value.fget)
        if isinstance(value, cached_property):
            return self.of(value.func)
        if isinstance(value, FunctionType) and self._is_own(value.__globals__.get("__name__", "")):
            return self._function(value)
        if wrapped := inspect.getattr_static(value, "__wrapped__", None):
            return self.of(value.__wrapped__ if inspect.ismemberdescriptor(wrapped) else wrapped)
        if self._is_own(type(value).__module__):
            return self.of((type(value), getattr(value, "__dict__", None)))
        return getattr(value, "__name__", type(value).__name__)

    def _class(self, cls: type) -> Any:
        members = {}
        for name, member in sorted(vars(cls).items()):
            if isinstance(member, FunctionType):
                is_generated = is_dataclass(cls) and inspect.unwrap(member).__code__.co_filename == "<string>"
                if not is_generated:
                    members[name] = member
            elif not name.startswith("__"):
                members[name] = member
        return self.of((cls.__bases__, members))

    def _function(self, function: FunctionType) -> Any:
        enclosed = tuple(cell.cell_contents for cell in function.__closure__ or ())
        parts = function.__code__, function.__defaults__, function.__kwdefaults__, enclosed
        return [self.of(parts), self._named(function.__globals__, sorted(_names_in(function.__code__)))]

    def _named(self, scope: dict[str, Any], names: Sequence[str]) -> Any:
        found = {name: scope[name] for name in names if name in scope and not name.startswith("__")}
        return {name: self.of(value, names if isinstance(value, ModuleType) else ()) for name, value in found.items()}

    def _is_own(self, module: str) -> bool:
        package = module.partition(".")[0]
        if package == "teachtext" or package in sys.stdlib_module_names:
            return False
        file = getattr(sys.modules.get(package), "__file__", None) or ""
        return package == self.package or not ("site-packages" in file or "dist-packages" in file)


def _names_in(code: CodeType) -> set[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*map(_names_in, inner))
