apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: fedloom-mlflow
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fedloom-mlflow
spec:
  replicas: 1
  strategy: {type: Recreate} # SQLite has one writer
  selector:
    matchLabels: {app.kubernetes.io/name: fedloom-mlflow}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: fedloom-mlflow
        # KFP's pods have no sidecar, so in a Profile one here would refuse them.
        sidecar.istio.io/inject: "false"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: mlflow
          image: fedloom
          command:
            - mlflow
            - server
            - --workers=1
            - --backend-store-uri=sqlite:////mlflow/mlflow.db
            - --artifacts-destination=/mlflow/artifacts
            # Any other name gets 403, while /health still says 200.
            - --allowed-hosts=fedloom-mlflow:5000,fedloom-mlflow.*,localhost:*,127.0.0.1:*
          env:
            - {name: MLFLOW_HOST, value: 0.0.0.0}
            - {name: MLFLOW_PORT, value: "5000"}
            - {name: MLFLOW_SERVER_ENABLE_JOB_EXECUTION, value: "false"}
            - {name: MLFLOW_MODEL_CATALOG_URI, value: ""}
          ports:
            - {name: http, containerPort: 5000}
          readinessProbe:
            httpGet: {path: /health, port: http}
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: store, mountPath: /mlflow}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: store
          persistentVolumeClaim: {claimName: fedloom-mlflow}
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: fedloom-mlflow
spec:
  selector: {app.kubernetes.io/name: fedloom-mlflow}
  ports:
    - {name: http, port: 5000, targetPort: http}
