# Where pipelines run. Each overlay only adds to this, so apply as many as you need.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: fedloom
resources:
  - namespace.yaml
  - rbac.yaml
  - network.yaml
