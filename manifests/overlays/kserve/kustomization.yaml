# Serves the `model` output of a run at POST /invocations.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: fedloom
resources:
  - ../../base
  - service.yaml
images:
  - name: fedloom
    newName: registry.example.org/fedloom
    newTag: "1.0"
