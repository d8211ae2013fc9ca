import pytest

from tests.support.kfp_cluster import NAMESPACE, Training
from tests.support.services import answers, free_ports, serving


@pytest.fixture
def training(here):
    [port] = free_ports(1)
    url = f"http://127.0.0.1:{port}"
    forward = ["kubectl", "-n", NAMESPACE, "port-forward", "service/fedloom-mlflow", f"{port}:5000"]
    with serving(forward, here, lambda: answers(f"{url}/health")):
        made = Training(url)
        yield made
        made.remove()
