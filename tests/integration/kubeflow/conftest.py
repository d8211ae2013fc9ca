import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest

from fedloom.exchange import keyring
from tests.support import loans
from tests.support.kfp_local import Cluster


@dataclass
class Company:
    """Two subsidiaries in one cluster: `de` has its data in a bucket, `it` on a volume."""

    folder: Path
    cluster: Cluster
    keys: dict  # of the federation file

    def file(self, **changes):
        return loans.write(self.folder / "loans.yaml", self.keys | changes)


@pytest.fixture
def company(cluster, image, s3, mlflow_server, here):
    tables, bucket = loans.tables(), s3.folder()
    s3.put(f"{bucket}/de.csv", tables["de"].to_csv(index=False))
    cluster.put("it-data", {"loans.csv": tables["it"].to_csv(index=False)})
    sites = {
        "de": {"data": f"{bucket}/de.csv", "kubernetes": {"secret": "fedloom-de"}},
        "it": {"data": "/data/loans.csv", "kubernetes": {"secret": "fedloom-it", "pvc": "it-data"}},
    }
    keys = loans.settings(
        sites=sites,
        coordinator={"kubernetes": {"secret": "fedloom-coordinator"}},
        exchange=f"{bucket}/exchange",
        mlflow={"uri": mlflow_server, "model": f"loans-{uuid.uuid4().hex[:8]}"},
        kubernetes={"image": image},
        wait=300,
    )
    keys = loans.with_keys(here / "keys", keys)
    for party in ("coordinator", *sites):
        private = keyring.key_file(party, here / "keys").read_text()
        cluster.put(f"fedloom-{party}", {"FEDLOOM_KEY": private, **s3.env})
    return Company(here, cluster, keys)
