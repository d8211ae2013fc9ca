# What every installation needs. The namespace is Kubeflow's: deleting this must not delete that.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rbac.yaml
  - network.yaml
