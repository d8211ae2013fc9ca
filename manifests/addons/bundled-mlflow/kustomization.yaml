# An MLflow of your own: `mlflow: {uri: "http://fedloom-mlflow:5000"}`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - mlflow.yaml
  - network.yaml
