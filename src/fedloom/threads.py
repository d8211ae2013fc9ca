"""One thread count for all arithmetic. Sums depend on it, and so do a model's last digits."""

import os
import sys


def variables(count: int) -> dict[str, str]:
    return dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(count))


def use(count: int) -> None:
    """Holds for this process, and for libraries that it loads later."""
    os.environ.update(variables(count))
    import threadpoolctl

    threadpoolctl.threadpool_limits(count)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(count)
