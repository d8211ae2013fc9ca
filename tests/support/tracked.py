"""What MLflow must hold after any finished training."""

from mlflow import MlflowClient


def assert_tracked_once(uri, name, rounds):
    """One finished run, each metric once a step, every round there, and no twin version."""
    client = MlflowClient(uri, uri)
    [run] = client.search_runs([client.get_experiment_by_name(name).experiment_id])
    assert run.info.status == "FINISHED"
    steps = {
        key: [point.step for point in client.get_metric_history(run.info.run_id, key)]
        for key in run.data.metrics
    }
    assert all(len(found) == len(set(found)) for found in steps.values())
    weights = [found for key, found in steps.items() if key.startswith("site_weight")]
    assert weights
    assert all(sorted(found) == list(range(1, rounds + 1)) for found in weights)
    assert len(client.search_model_versions(f"name = '{name}'")) == 1
