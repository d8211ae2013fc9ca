# An exchange with no bucket: `exchange: /exchange`, `kubernetes: {exchange_pvc: fedloom-exchange}`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - claim.yaml
