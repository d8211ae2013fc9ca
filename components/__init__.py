"""The steps of a training. `step.py` does the work, and `component.py` is its KFP signature."""
