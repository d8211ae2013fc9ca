# An MLflow of your own: `mlflow: {uri: "http://fedloom-mlflow:5000"}`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: fedloom
resources:
  - ../../base
  - mlflow.yaml
  - network.yaml
images:
  - name: fedloom
    newName: registry.example.org/fedloom
    newTag: "1.0"
