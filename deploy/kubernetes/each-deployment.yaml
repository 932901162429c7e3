# Merged into each service's Deployment.
apiVersion: apps/v1
kind: Deployment
metadata: {name: each}
spec:
  replicas: 2
  strategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  template:
    metadata:
      labels: {tier: service}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9470"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40  # A drain takes up to 30 s.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      # Keeps a service's replicas on different nodes where it can.
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {tier: service}}
          matchLabelKeys: [app]
      containers:
        - name: hardbank
          image: hardbank
          ports:
            - {name: grpc, containerPort: 7870}
            - {name: metrics, containerPort: 9470}
          envFrom: [{secretRef: {name: secrets}}]
          env:
            - {name: HARDBANK_CONFIG, value: /etc/hardbank/hardbank.yaml}
            - {name: PGPASSWORD, valueFrom: {secretKeyRef: {name: secrets, key: POSTGRES_PASSWORD}}}
          startupProbe: {grpc: {port: 7870, service: liveness}, periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 90}
          livenessProbe: {grpc: {port: 7870, service: liveness}, periodSeconds: 15, timeoutSeconds: 10}
          readinessProbe: {grpc: {port: 7870}, periodSeconds: 5, timeoutSeconds: 4}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            - {name: config, mountPath: /etc/hardbank, readOnly: true}
      volumes:
        - {name: scratch, emptyDir: {}}
        - {name: config, configMap: {name: config}}
