"""Finds the user's own code: a model factory, a loader, a loss or a training loop."""

import annotationlib
import ast
import hashlib
import importlib
import importlib.util
import inspect
import os
import sys
import sysconfig
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedloom.config.values import Hook
from fedloom.errors import InputError

_NEVER_RELOADED = {"fedloom", *sys.stdlib_module_names}


@dataclass(frozen=True)
class Code:
    """Where a function lives."""

    root: Path  # the entry of sys.path that makes `module` importable
    module: str
    function: str

    @property
    def installed(self) -> bool:
        libraries = {sysconfig.get_path(kind) for kind in ("purelib", "platlib", "stdlib")}
        return str(self.root) in libraries or self.root.name in ("site-packages", "dist-packages")

    def files(self) -> list[Path]:
        """The module and whatever it imports from under `root`, however indirectly."""
        found = set(_module_files(self.root, self.module))
        unread = [] if self.installed else list(found)
        while unread:
            file = unread.pop()
            for name in self._imports_of(file):
                new = set(_module_files(self.root, name)) - found
                found |= new
                unread += new
        return sorted(found)

    def requires(self) -> tuple[str, ...]:
        """The top-level modules that must be installed wherever `files` are run."""
        if self.installed:
            return (self.module.partition(".")[0],)
        tops = {name.partition(".")[0] for file in self.files() for name in self._imports_of(file)}
        return tuple(sorted(tops - self.own_modules() - sys.stdlib_module_names))

    def own_modules(self) -> set[str]:
        return {file.relative_to(self.root).parts[0].removesuffix(".py") for file in self.files()}

    def _imports_of(self, file: Path) -> Iterator[str]:
        return _imports(file, file.relative_to(self.root).parent.parts)

    def digest(self) -> str:
        # As text, so that a checkout with Windows line ends holds the same code.
        texts = (file.read_bytes().replace(b"\r\n", b"\n") for file in self.files())
        return hashlib.sha256(b"\0".join(texts)).hexdigest()


def find(hook: Hook, folder: str) -> Code | None:
    """Locates code without running it. None for a function that no file holds by name."""
    if not isinstance(hook, str):
        module, name = getattr(hook, "__module__", None), getattr(hook, "__qualname__", "")
        home = sys.modules.get(module or "")
        if module == "__main__" or getattr(home, name, None) is not hook:
            return None
        return _on_path(str(module), name, sys.path)
    place, _, function = hook.rpartition(":")
    if place.endswith(".py"):
        file = Path(os.path.normpath(Path(folder, place).absolute()))
        if not file.is_file():
            raise InputError(f"Cannot load {hook}: there is no file {file}.")
        return Code(file.parent, file.stem, function)
    code = _on_path(place, function, [folder, *sys.path])
    if code is None:
        raise InputError(f"Cannot load {hook}: no module '{place}' is installed or in {folder}.")
    return code


def identity(hook: Hook, folder: str) -> str:
    """Changes when the code does, so that edited code never resumes an earlier training."""
    if code := find(hook, folder):
        return f"{code.module}:{code.function}@{code.digest()[:12]}"
    import cloudpickle

    name = getattr(hook, "__name__", "function")
    return f"{name}@{hashlib.sha256(cloudpickle.dumps(hook)).hexdigest()[:12]}"


def resolve(hook: Hook, folder: str) -> Callable[..., Any]:
    code = find(hook, folder) if isinstance(hook, str) else None
    if code is None:
        return hook  # type: ignore[return-value]
    try:
        function = getattr(_import(code), code.function, None)
    except Exception as error:
        raise InputError(f"Cannot import {hook}: {type(error).__name__}.", str(error)) from error
    if not callable(function):
        raise InputError(f"Cannot load {hook}: it defines no function '{code.function}'.")
    return function  # type: ignore[no-any-return]


def call(function: Callable[..., Any], *arguments: Any, **offered: Any) -> Any:
    """Calls a hook with those of the offered keywords that it asks for."""
    wanted = signature(function).parameters
    return function(*arguments, **{key: offered[key] for key in offered if key in wanted})


_imported: dict[tuple[Code, str], Any] = {}


def _import(code: Code) -> Any:
    if code.installed:
        return importlib.import_module(code.module)
    key = (code, code.digest())
    if key not in _imported:
        # Two models may each bring a `model.py`, so each is imported apart from the others.
        tops = code.own_modules() - _NEVER_RELOADED
        for name in [name for name in sys.modules if name.partition(".")[0] in tops]:
            del sys.modules[name]
        sys.path[:] = [str(code.root), *(entry for entry in sys.path if entry != str(code.root))]
        importlib.invalidate_caches()
        _imported[key] = importlib.import_module(code.module)
    return _imported[key]


def _on_path(module: str, function: str, roots: list[str]) -> Code | None:
    for root in (Path(entry).absolute() for entry in roots):
        stem = root.joinpath(*module.split("."))
        if stem.with_suffix(".py").is_file() or (stem / "__init__.py").is_file():
            return Code(root, module, function)
    # An editable install is found by its own finder, not through sys.path.
    spec = importlib.util.find_spec(module.partition(".")[0])
    if spec is None or not spec.origin:
        return None
    home = Path(spec.origin).parent
    return Code(home.parent if spec.submodule_search_locations else home, module, function)


def _module_files(root: Path, module: str) -> Iterator[Path]:
    path = root
    for part in module.split("."):
        path /= part
        for file in (path / "__init__.py", path.with_name(f"{path.name}.py")):
            if file.is_file():
                yield file


def _imports(file: Path, package: tuple[str, ...]) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}.") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            for alias in node.names:
                yield ".".join(filter(None, [*base, node.module, alias.name]))


def signature(function: Callable[..., Any]) -> inspect.Signature:
    """Of a user's function, whose annotations may name what only a type checker imports."""
    return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)
