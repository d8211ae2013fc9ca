#!/bin/bash
# Trains on standalone Kubeflow Pipelines in a new kind cluster.
# This script has NOT been run: it needs Docker and image registries, which the tests do not have.
# Usage, with fedloom on the PATH: kind-smoke.sh CHECKOUT_OF_KUBEFLOW_PIPELINES
set -euo pipefail
kfp=$(realpath "$1")/manifests/kustomize
root=$(realpath "$(dirname "$0")/../..")
cd "$(mktemp -d)"
export KUBECONFIG=$PWD/kubeconfig
kind create cluster --name fedloom-smoke
trap 'kind delete cluster --name fedloom-smoke' EXIT

kubectl apply -k "$kfp/cluster-scoped-resources"
kubectl wait --for condition=established --timeout=60s crd --all
kubectl apply -k "$kfp/env/platform-agnostic"

# Two sites' data go into the image, since this cluster has no bucket.
python -c "
from sklearn.datasets import load_breast_cancer
table = load_breast_cancer(as_frame=True).frame
table[0::2].to_csv('a.csv', index=False)
table[1::2].to_csv('b.csv', index=False)"
docker build --tag fedloom:base "$root"
printf 'FROM fedloom:base\nCOPY a.csv b.csv /data/\n' | docker build --tag fedloom:smoke --file - .
kind load docker-image --name fedloom-smoke fedloom:smoke

# A standalone installation runs pipelines in its own namespace. One node can share any claim.
cp -r "$root/manifests" .
sed -i 's/^namespace: fedloom/namespace: kubeflow/' manifests/overlays/*/kustomization.yaml
sed -i 's|newName: .*|newName: fedloom|; s|newTag: .*|newTag: smoke|' manifests/overlays/*/kustomization.yaml
sed -i 's/ReadWriteMany/ReadWriteOnce/' manifests/overlays/shared-volume/claim.yaml
sed -i '/namespace.yaml/d' manifests/base/kustomization.yaml
kubectl apply -k manifests/overlays/shared-volume
kubectl apply -k manifests/overlays/bundled-mlflow
kubectl -n kubeflow wait --for condition=available --timeout=20m deployment --all

cat > smoke.yaml <<YAML
name: smoke
label: target
rounds: 2
exchange: /exchange
mlflow: {uri: "http://fedloom-mlflow:5000"}
kubernetes: {image: "fedloom:smoke", exchange_pvc: fedloom-exchange}
sites: {a: {data: /data/a.csv}, b: {data: /data/b.csv}}
YAML
fedloom compile smoke.yaml
kubectl apply --server-side -n kubeflow -f smoke-keys/secrets.yaml
fedloom submit smoke.yaml --service-account fedloom-runner
