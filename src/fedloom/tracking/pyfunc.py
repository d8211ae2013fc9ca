"""MLflow's way into a fedloom model. Each model folder holds a copy of this file.

It imports fedloom late, since that may have to come from the archive beside the copy.
"""

import sys
from pathlib import Path
from typing import Any

ARCHIVE = "fedloom.zip"


class ServedModel:
    def __init__(self, folder: Path) -> None:
        from fedloom.models.predictor import Predictor

        self.predictor = Predictor(folder)

    def predict(self, model_input: Any) -> Any:
        from mlflow.exceptions import MlflowException

        from fedloom.errors import InputError

        try:
            return self.predictor.predict(self._as_table(model_input))
        except InputError as error:
            # A server then answers 400 with the message, in place of a traceback.
            raise MlflowException.invalid_parameter_value(str(error)) from None

    def _as_table(self, given: Any) -> Any:
        """Records or named columns, as a server passes on `instances` and `inputs`."""
        import pandas as pd

        tables = all(part.features.layout == "table" for part in self.predictor.card.parts.values())
        if not (tables and isinstance(given, dict | list)):
            return given
        is_one_row = isinstance(given, dict) and not any(
            map(pd.api.types.is_list_like, given.values())
        )
        return pd.DataFrame([given] if is_one_row else given)


def _load_pyfunc(path: str) -> ServedModel:
    # Last on the path, so that it never hides an installed fedloom.
    archive = str(Path(path, "code", ARCHIVE).absolute())
    if archive not in sys.path:
        sys.path.append(archive)
    return ServedModel(Path(path))
