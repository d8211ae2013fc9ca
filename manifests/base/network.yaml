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
    - ports: # add `to` with the addresses where you know them
        - {protocol: TCP, port: 443}
        - {protocol: TCP, port: 6443} # the Kubernetes API
        - {protocol: TCP, port: 8443} # the same, on minikube
        - {protocol: TCP, port: 9000} # MinIO
        - {protocol: TCP, port: 8333} # SeaweedFS
    - to: # workload identity
        - ipBlock: {cidr: 169.254.169.254/32} # GKE with Dataplane V2
        - ipBlock: {cidr: 169.254.169.252/32} # other GKE
        - ipBlock: {cidr: 169.254.170.23/32} # EKS Pod Identity
      ports:
        - {protocol: TCP, port: 80}
        - {protocol: TCP, port: 988}
