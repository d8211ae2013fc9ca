"""Imported first by the fork server, which makes no garbage and should not search for any."""

import atexit
import gc
import os

gc.disable()
atexit.register(gc.freeze)
atexit.register(os.closerange, 1, 3)  # or whoever reads our output waits for torch to unload
