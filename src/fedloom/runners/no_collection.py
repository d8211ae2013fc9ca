"""Imported first by the fork server, which makes no garbage and should not search for any."""

import atexit
import gc

gc.disable()
atexit.register(gc.freeze)
