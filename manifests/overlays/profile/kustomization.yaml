# For a Profile of a full Kubeflow. Its namespace is given when this is applied.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - ../../addons/bundled-mlflow
  - ../../addons/shared-volume
