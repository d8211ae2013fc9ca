"""Whether this process uses a GPU. It asks torch only if that is loaded already."""

import sys
from typing import Any


def is_in_use() -> bool:
    cuda: Any = sys.modules.get("torch.cuda")
    # Another thread may be in the middle of importing it.
    return hasattr(cuda, "empty_cache") and cuda.is_initialized()
