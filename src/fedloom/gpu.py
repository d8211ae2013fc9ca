"""A process's use of a GPU. It asks torch only if that is loaded already."""

import sys
from typing import Any


def is_in_use() -> bool:
    return _cuda() is not None


def _cuda() -> Any:
    cuda: Any = sys.modules.get("torch.cuda")
    # Another thread may be in the middle of importing it.
    return cuda if hasattr(cuda, "empty_cache") and cuda.is_initialized() else None
