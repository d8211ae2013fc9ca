# Parties talk only through the exchange, so nothing may connect to their pods.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: fedloom-parties
spec:
  podSelector:
    matchExpressions:
      - {key: fedloom/role, operator: Exists}
  policyTypes: [Ingress, Egress]
  egress:
    - ports: # names
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
    - to: # KFP's API, metadata and artifact store, which the launcher in each pod calls
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kubeflow}
    - ports: # buckets and the Kubernetes API; add `to` with their addresses where you know them
        - {protocol: TCP, port: 443}
        - {protocol: TCP, port: 6443}
