# Holds the data, the caches and the run's folder.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: shoal-shared
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 100Gi
