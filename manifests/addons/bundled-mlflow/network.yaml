# This MLflow has no login, so only the coordinator may reach it. People use:
#   kubectl -n NAMESPACE port-forward service/fedloom-mlflow 5000
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: fedloom-mlflow
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: fedloom-mlflow}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {fedloom/role: coordinator}
      ports:
        - {protocol: TCP, port: 5000}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: fedloom-to-bundled-mlflow
spec:
  podSelector:
    matchLabels: {fedloom/role: coordinator}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: fedloom-mlflow}
      ports:
        - {protocol: TCP, port: 5000}
