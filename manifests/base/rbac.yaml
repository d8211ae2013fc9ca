# For `fedloom submit --service-account fedloom-runner`. Kubeflow's stock account reads every
# Secret in the namespace; this one has only what KFP's driver and launcher call.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fedloom-runner
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fedloom-runner
rules:
  - apiGroups: [argoproj.io]
    resources: [workflowtaskresults]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kfp-launcher]
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [mlpipeline-minio-artifact] # the login of KFP's artifact store
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fedloom-runner
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fedloom-runner}
subjects:
  - {kind: ServiceAccount, name: fedloom-runner}
---
# From KFP 2.18, whoever starts a run under an account needs this verb on it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fedloom-runner-user
rules:
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [fedloom-runner]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fedloom-runner-user
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fedloom-runner-user}
subjects:
  - {kind: ServiceAccount, name: fedloom-submitter}
  - {kind: ServiceAccount, name: default-editor} # a Profile's notebooks
  - {kind: ServiceAccount, name: ml-pipeline-scheduledworkflow, namespace: kubeflow} # schedules
---
# For whoever submits. A run can mount any Secret of the namespace, so trust them with the keys.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fedloom-submitter
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fedloom-submitter
rules:
  - apiGroups: [pipelines.kubeflow.org]
    resources: [experiments]
    verbs: [create, get, list]
  - apiGroups: [pipelines.kubeflow.org]
    resources: [runs]
    verbs: [create, get, list, readArtifact, readLog, terminate]
  - apiGroups: [pipelines.kubeflow.org]
    resources: [jobs] # schedules
    verbs: [create, get, list, disable]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fedloom-submitter
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fedloom-submitter}
subjects:
  - {kind: ServiceAccount, name: fedloom-submitter}
