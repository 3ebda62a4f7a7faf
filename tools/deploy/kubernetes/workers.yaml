# kubectl scale deployment shoal-worker --replicas N
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shoal-worker
spec:
  replicas: 2
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: shoal
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels: *labels
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9400"
    spec:
      # On SIGTERM a worker hands its lease back and exits at once. One that has a shard on its
      # GPUs first waits for a checkpoint.
      terminationGracePeriodSeconds: 300
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: shoal
          command:
            - shoal-worker
            - --join=/shared/run
            - --wait=86400
            - --name=$(POD_NAME)
            - --metrics=[$(POD_IP)]:9400  # The brackets suit either IP family.
            - --idle-when-done
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - {name: SHOAL_KEY_FILE, value: /etc/shoal/key/job.key}
            - {name: XDG_CACHE_HOME, value: /shared/cache}
            - {name: HF_HOME, value: /shared/cache/huggingface}
          ports:
            - {name: metrics, containerPort: 9400}
          # A cold GPU driver, or a wrapper around the command, may take up to 30 minutes.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 180
          readinessProbe: &probe
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          livenessProbe: *probe
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {cpu: "4", nvidia.com/gpu: 1}  # The number of threads follows the CPU limit.
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: shared, mountPath: /shared}
            - {name: key, mountPath: /etc/shoal/key, readOnly: true}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: shared
          persistentVolumeClaim: {claimName: shoal-shared}
        - name: key
          secret: {secretName: shoal-key, defaultMode: 288}  # 0440
        # PyTorch's loaders pass batches through /dev/shm, which by default holds only 64 MiB.
        - name: shared-memory
          emptyDir: {medium: Memory, sizeLimit: 4Gi}
