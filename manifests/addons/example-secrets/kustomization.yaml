# The shape of the parties' Secrets. Fill in a copy, and keep it out of version control.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - secrets.yaml
