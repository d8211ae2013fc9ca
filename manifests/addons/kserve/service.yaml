apiVersion: v1
kind: ServiceAccount
metadata:
  name: fedloom-serving
automountServiceAccountToken: false
secrets:
  - name: model-store # yours to make: KServe's login to the bucket of STORAGE_URI
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: loans
  labels:
    networking.kserve.io/visibility: cluster-local # the server has no login
spec:
  predictor:
    serviceAccountName: fedloom-serving
    containers:
      - name: kserve-container
        image: fedloom
        command: [mlflow, models, serve, --model-uri=/mnt/models, --env-manager=local]
        env:
          # The URI of a run's `model` output, with s3:// for minio://. KServe copies it to
          # /mnt/models. It cannot fetch a models:/ address.
          - {name: STORAGE_URI, value: "s3://mlpipeline/v2/artifacts/fedloom-loans/RUN/publish/ID/model"}
          - {name: MLFLOW_HOST, value: 0.0.0.0}
          - {name: MLFLOW_PORT, value: "8080"}
        ports:
          - {containerPort: 8080, protocol: TCP}
        readinessProbe:
          httpGet: {path: /ping, port: 8080}
        resources:
          requests: {cpu: 250m, memory: 1Gi}
          limits: {cpu: "1", memory: 2Gi}
        securityContext: # Knative refuses one on the pod
          runAsNonRoot: true
          seccompProfile: {type: RuntimeDefault}
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
          - {name: tmp, mountPath: /tmp}
    volumes:
      - name: tmp
        emptyDir: {}
