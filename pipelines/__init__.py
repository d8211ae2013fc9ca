"""Federated training as Kubeflow pipelines."""

from fedloom.pipelines.wiring import train

__all__ = ["train"]
