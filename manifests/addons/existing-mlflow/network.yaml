# For an MLflow elsewhere in the cluster. One behind HTTPS on port 443 needs no rule.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: fedloom-to-existing-mlflow
spec:
  podSelector:
    matchLabels: {fedloom/role: coordinator}
  policyTypes: [Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: mlflow}
      ports:
        - {protocol: TCP, port: 5000}
