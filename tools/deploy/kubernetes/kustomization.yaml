# kubectl apply -k FOLDER, after `shoal keygen FOLDER/job.key`. See docs/clusters.md#kubernetes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# volume.yaml is applied by itself, so that `kubectl delete -k` leaves the data and the run.
resources:
  - servers.yaml
  - workers.yaml
images:
  - name: shoal
    newName: shoal  # Your copy of the image that the Dockerfile builds.
    newTag: 0.3.0
configMapGenerator:
  - name: shoal-config
    files: [job.yaml]
secretGenerator:
  - name: shoal-key
    files: [job.key]
