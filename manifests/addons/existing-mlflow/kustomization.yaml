# A company MLflow. Its token goes in the coordinator's Secret. A private CA goes in a ConfigMap:
#   kubectl -n NAMESPACE create configmap company-ca --from-file=ca.pem
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - network.yaml
