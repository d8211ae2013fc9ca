apiVersion: v1
kind: Namespace
metadata:
  name: fedloom
  labels:
    # Everything in these manifests meets `restricted`. Enforce it once the pods that your
    # Kubeflow makes raise no warning: their security context is Kubeflow's to set.
    pod-security.kubernetes.io/enforce: baseline
    pod-security.kubernetes.io/warn: restricted
    pod-security.kubernetes.io/audit: restricted
