# Its storage class must allow hard links, and let user 10001 write.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: fedloom-exchange
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 10Gi}
