"""A finished training as the outputs of a KFP task."""

import json
import logging
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from fedloom.kubeflow.events import Event
from fedloom.names import slug
from fedloom.summary import Summary

log = logging.getLogger("fedloom")


class Artifact(Protocol):
    """The part of a KFP artifact that is used here. The UI shows its metadata."""

    path: str
    metadata: dict[str, Any]


@dataclass(frozen=True)
class Outputs:
    model: Artifact
    model_uri: str  # the file that KFP reads the value from
    summary: Artifact
    metrics: Artifact
    report: Artifact

    def fill(self, summary: Summary, out: Path) -> None:
        files = {"model": self.model, "summary.json": self.summary, "report.html": self.report}
        for name, artifact in files.items():
            if (out / name).exists():  # a vertical coordinator may have no model, a site no report
                shutil.move(out / name, artifact.path)
        Event(summary=summary).tell()
        self.metrics.metadata.update(_figures(summary))
        Path(self.metrics.path).write_text(json.dumps(self.metrics.metadata))

        facts = {"training_id": summary.training_id, "model_uri": ""}
        if tracked := summary.mlflow:
            facts["mlflow_run_id"] = tracked.run_id
            facts["model_uri"] = tracked.model_uri or ""
            facts["alias"] = tracked.alias or ""
            log.info("The MLflow run is %s. %s", tracked.run_id, facts["model_uri"])
        self.model.metadata.update(facts)
        Path(self.model_uri).write_text(facts["model_uri"], encoding="utf-8")


def _figures(summary: Summary) -> dict[str, float]:
    figures: dict[str, float] = {"rounds": summary.rounds, "best_round": summary.best_round}
    for part, metrics in summary.metrics.items():
        figures |= {f"{part}_{slug(key)}": n for key, n in metrics.items() if n is not None}
    return figures | {f"trust_{slug(name)}": site.trust for name, site in summary.sites.items()}
