"""A weighed round and a finished training, as the outputs of a KFP task."""

import logging
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from fedloom.exchange.messages import Share
from fedloom.kubeflow.events import Event
from fedloom.methods.metrics import Metrics
from fedloom.names import slug
from fedloom.plain.artifacts import Artifact, show, write_json
from fedloom.summary import Summary

log = logging.getLogger("fedloom")


@dataclass(frozen=True)
class RoundOutputs:
    weights: str  # the files that KFP reads the values from
    trust: str
    metrics: Artifact

    def fill(
        self, shares: Mapping[str, Share], figures: Metrics, sites: Iterable[str] = ()
    ) -> float:
        """Returns the lowest trust of a site that took part. The other `sites` get weight 0."""
        weights = dict.fromkeys(sites, 0.0) | {site: x.weight for site, x in shares.items()}
        trust = {site: share.trust for site, share in shares.items()}
        for kind, path, values in (("weight", self.weights, weights), ("trust", self.trust, trust)):
            write_json(path, values)
            figures = figures | {f"{kind}_{slug(site)}": n for site, n in values.items()}
        show(self.metrics, figures)
        return float(min(trust.values(), default=0))


@dataclass(frozen=True)
class Outputs:
    model: Artifact
    model_uri: str  # the file that KFP reads the value from
    summary: Artifact
    metrics: Artifact
    report: Artifact
    weights: str = ""  # files, like `model_uri`; an earlier component.yaml has neither
    trust: str = ""

    def fill(self, summary: Summary, out: Path) -> None:
        files = {"model": self.model, "summary.json": self.summary, "report.html": self.report}
        for name, artifact in files.items():
            if (out / name).exists():  # a vertical coordinator may have no model, a site no report
                shutil.move(out / name, artifact.path)
        Event(summary=summary).tell()
        show(self.metrics, _figures(summary))
        for path, key in ((self.weights, "weight"), (self.trust, "trust")):
            if path:
                write_json(path, {name: getattr(site, key) for name, site in summary.sites.items()})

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
