"""Stores a factory from a notebook, which has no file.

Its pickle holds bytecode, and another Python's bytecode crashes the interpreter.
"""

import dis
import inspect
import io
import pickle
import sys
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from types import CodeType
from typing import Any

from fedloom.errors import InputError

_FILE = "factory.pickle"
_BYTECODE = 6  # its place among the arguments of CodeType
_PROLOGUE = bytes(
    dis.opmap[name]
    for name in ("COPY_FREE_VARS", "MAKE_CELL", "EXTENDED_ARG", "RETURN_GENERATOR", "POP_TOP")
)


def save(factory: Any, into: Path) -> tuple[str, ...]:
    """Returns the modules that must be installed where the model is loaded."""
    import cloudpickle

    modules = {"cloudpickle"}

    class Noting(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if home := inspect.getmodule(value):
                modules.add(home.__name__)
            return super().reducer_override(value)

    into.mkdir(parents=True)
    with (into / _FILE).open("wb") as file:
        Noting(file).dump(factory)
        file.write(MAGIC_NUMBER)
    tops = {module.partition(".")[0] for module in modules}
    return tuple(sorted(tops - sys.stdlib_module_names - {"__main__"}))


def load(folder: Path) -> Any:
    file = folder / _FILE
    content = file.read_bytes()

    def code(*fields: Any) -> CodeType:
        # Without the mark at its end, it is told by the number of RESUME, which changed in 3.14.
        resumes = fields[_BYTECODE][::2].lstrip(_PROLOGUE)[0] == dis.opmap["RESUME"]
        if not (content.endswith(MAGIC_NUMBER) or (content.endswith(pickle.STOP) and resumes)):
            raise InputError(
                "The model's factory came from a notebook, and was stored by another version of "
                "Python. Define that function again, here as build, and store it once with: "
                f"Path({str(file)!r}).write_bytes(cloudpickle.dumps(build))"
            )
        return CodeType(*fields)

    class Checking(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            found = super().find_class(module, name)
            if name == "_builtin_type":
                return lambda kind: code if kind == "CodeType" else found(kind)
            return found

    return Checking(io.BytesIO(content)).load()
