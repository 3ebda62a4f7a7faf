apiVersion: v1
kind: Service
metadata:
  name: shoal-server
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: shoal
    app.kubernetes.io/component: server
  ports:
    - {name: coordinator, port: 7000}
    - {name: metrics, port: 9400}
---
# kubectl scale statefulset shoal-server --replicas N
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shoal-server
spec:
  serviceName: shoal-server
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: shoal
      app.kubernetes.io/component: server
  template:
    metadata:
      labels: *labels
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9400"
    spec:
      # On SIGTERM a server stays until the others have taken over its shard. Pod 0, and a server
      # that the job cannot do without, stay until there is a checkpoint.
      terminationGracePeriodSeconds: 300
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector: {matchLabels: *labels}
      containers:
        - name: server
          image: shoal
          # Pod 0 coordinates. The others find it in the run's folder, wherever it restarts.
          # Each of them adds a shard for as long as it runs.
          # The brackets let the pod's address be of either IP family.
          command:
            - sh
            - -c
            - |
              case "$POD_NAME" in
                *-0) set -- /etc/shoal/config/job.yaml --listen "[$POD_IP]:7000" ;;
                *) set -- --join /shared/run --wait 86400 --add-shard ;;
              esac
              exec shoal-server "$@" --name "$POD_NAME" --metrics "[$POD_IP]:9400" --idle-when-done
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
          readinessProbe: &probe
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          livenessProbe: *probe
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {cpu: "4"}  # The number of threads follows this limit.
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: shared, mountPath: /shared}
            - {name: key, mountPath: /etc/shoal/key, readOnly: true}
            - {name: config, mountPath: /etc/shoal/config, readOnly: true}
      volumes:
        - name: shared
          persistentVolumeClaim: {claimName: shoal-shared}
        - name: key
          secret: {secretName: shoal-key, defaultMode: 288}  # 0440
        - name: config
          configMap: {name: shoal-config}
