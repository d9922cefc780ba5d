"""Find a component's class by a built-in name, an entry point or `package.module:Class`.

Data never chooses code. A name that comes from a cache, a run or a bundle imports a module only if the user has
installed it as a plugin, or has named it.
"""

import importlib
import os
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from teachtext.base.errors import InputError
from teachtext.base.files import text_key, user_path

REFERENCE = re.compile(r"([A-Za-z_]\w*(?:\.\w+)*):([A-Za-z_]\w*)")

_named_modules: set[str] = set()


def allow(references: Iterable[str]) -> None:
    """Let stored names import these modules, each given as `package.module` or `package.module:Class`."""
    _named_modules.update(reference.partition(":")[0] for reference in references)


def allowed() -> list[str]:
    """The modules that the user has named: in this process, or in $TEACHTEXT_PLUGINS."""
    listed = os.environ.get("TEACHTEXT_PLUGINS", "").replace(",", " ").split()
    return sorted(_named_modules.union(reference.partition(":")[0] for reference in listed))


def remember(workspace: Path, references: Iterable[str]) -> None:
    """Note in the user's configuration that they named these modules for a workspace. Other names are ignored."""
    known = remembered(workspace)
    modules = {match[1] for reference in references if (match := REFERENCE.fullmatch(reference))}
    if new := sorted(modules.difference(known)):
        path = _record_path(workspace)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write("".join(f"{module}\n" for module in new))


def remembered(workspace: Path) -> list[str]:
    path = _record_path(workspace)
    return path.read_text().split() if os.path.exists(path) else []


def _record_path(workspace: Path) -> Path:
    """It lies outside the workspace, which someone else may have written."""
    home = user_path(os.environ.get("XDG_CONFIG_HOME") or "~/.config")
    return home / "teachtext" / "plugins" / f"{text_key(str(workspace.resolve()))}.txt"


def name_of(component: Any) -> Any:
    """A class as `package.module:Class`. Any other value stays as it is."""
    return f"{component.__module__}:{component.__qualname__}" if isinstance(component, type) else component


@dataclass(frozen=True, kw_only=True)
class Registry:
    """The components of one kind. `base` and the values of `built_in` are references, imported on first use."""

    kind: str
    group: str  # Of entry points.
    base: str
    built_in: Mapping[str, str]

    def names(self) -> list[str]:
        return list({**self.built_in, **_entry_points(self.group)})

    def named(self, name: str) -> Any:
        """The class behind a name that the user gave."""
        if REFERENCE.fullmatch(name):
            allow([name])
        return self.stored(name)

    def stored(self, name: str) -> Any:
        """The class behind a name that was read from a file."""
        if name in self.built_in:
            return resolve_name(self.built_in[name])
        installed = _entry_points(self.group)
        match = REFERENCE.fullmatch(installed.get(name, name))
        if not match:
            raise InputError(
                f"There is no {self.kind} {name!r}. Use one of {', '.join(self.names())}, install the package that "
                "has it, or give your own as package.module:Class."
            )
        module, attribute = match.groups()
        plugins = [reference.partition(":")[0] for reference in installed.values()]
        if module not in sys.modules and module not in plugins and module not in allowed():
            raise InputError(
                f"This needs the {self.kind} {name}, and stored data may not make teachtext import a module. "
                f"If you trust it, add: --plugin {module}"
            )
        try:
            # Not getattr, by which a lazy package would import more of itself.
            component = vars(importlib.import_module(module)).get(attribute)
        except ImportError as error:
            raise InputError(
                f"The {self.kind} {name} cannot be imported ({error}). Install its package, or put it on PYTHONPATH."
            ) from error
        base = resolve_name(self.base)
        if not (isinstance(component, type) and issubclass(component, base)):
            raise InputError(f"{module} has no {self.kind} {attribute}. Name a subclass of {base.__name__}.")
        return component


@cache
def _entry_points(group: str) -> dict[str, str]:
    from importlib.metadata import entry_points

    return {entry.name: entry.value for entry in entry_points(group=group)}
