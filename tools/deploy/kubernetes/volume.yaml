# This claim holds the data, the caches and the run's folder. It is not in kustomization.yaml,
# because it must outlast the job: kubectl apply -f volume.yaml
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: shoal-shared
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 100Gi
