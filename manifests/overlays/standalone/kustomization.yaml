# For a standalone KFP, which runs pipelines in its own namespace.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubeflow
resources:
  - ../../base
  - ../../addons/bundled-mlflow
  - ../../addons/shared-volume
patches:
  # The storage of a one-node cluster offers no other mode, and one node's pods can share it.
  - target: {kind: PersistentVolumeClaim, name: fedloom-exchange}
    patch: |
      - {op: replace, path: /spec/accessModes, value: [ReadWriteOnce]}
