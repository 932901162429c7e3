# What differs between the services. each-deployment.yaml and each-service.yaml add what they share.
apiVersion: apps/v1
kind: Deployment
metadata: {name: orchestrator, labels: {tier: service}}
spec:
  selector: {matchLabels: {app: orchestrator}}
  template:
    metadata: {labels: {app: orchestrator}}
    spec:
      containers:
        - name: hardbank
          args: [serve, orchestrator, --host, 0.0.0.0, --port, "7870"]
---
apiVersion: v1
kind: Service
metadata: {name: orchestrator, labels: {tier: service}}
spec: {selector: {app: orchestrator}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: orchestrator}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: orchestrator}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: agent-gate, labels: {tier: service}}
spec:
  selector: {matchLabels: {app: agent-gate}}
  template:
    metadata: {labels: {app: agent-gate}}
    spec:
      containers:
        - name: hardbank
          args: [serve, agent-gate, --host, 0.0.0.0, --port, "7870"]
---
apiVersion: v1
kind: Service
metadata: {name: agent-gate, labels: {tier: service}}
spec: {selector: {app: agent-gate}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: agent-gate}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: agent-gate}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: mirror-gen, labels: {tier: service}}
spec:
  selector: {matchLabels: {app: mirror-gen}}
  template:
    metadata: {labels: {app: mirror-gen}}
    spec:
      containers:
        - name: hardbank
          args: [serve, mirror-gen, --host, 0.0.0.0, --port, "7870"]
---
apiVersion: v1
kind: Service
metadata: {name: mirror-gen, labels: {tier: service}}
spec: {selector: {app: mirror-gen}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: mirror-gen}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: mirror-gen}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: verdict-store, labels: {tier: service}}
spec:
  selector: {matchLabels: {app: verdict-store}}
  template:
    metadata: {labels: {app: verdict-store}}
    spec:
      containers:
        - name: hardbank
          args: [serve, verdict-store, --host, 0.0.0.0, --port, "7870"]
---
apiVersion: v1
kind: Service
metadata: {name: verdict-store, labels: {tier: service}}
spec: {selector: {app: verdict-store}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: verdict-store}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: verdict-store}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: materials, labels: {tier: service}}
spec:
  selector: {matchLabels: {app: materials}}
  template:
    metadata: {labels: {app: materials}}
    spec:
      containers:
        - name: hardbank
          args: [serve, materials, --host, 0.0.0.0, --port, "7870"]
          volumeMounts: [{name: media, mountPath: /var/lib/hardbank/media}]
      volumes: [{name: media, persistentVolumeClaim: {claimName: media}}]
---
apiVersion: v1
kind: Service
metadata: {name: materials, labels: {tier: service}}
spec: {selector: {app: materials}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: materials}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: materials}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: comparison, labels: {tier: service}}
spec:
  selector: {matchLabels: {app: comparison}}
  template:
    metadata: {labels: {app: comparison}}
    spec:
      containers:
        - name: hardbank
          args: [serve, comparison, --host, 0.0.0.0, --port, "7870"]
---
apiVersion: v1
kind: Service
metadata: {name: comparison, labels: {tier: service}}
spec: {selector: {app: comparison}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: comparison}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: comparison}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: review, labels: {tier: service}}
spec:
  selector: {matchLabels: {app: review}}
  template:
    metadata: {labels: {app: review}}
    spec:
      containers:
        - name: hardbank
          args: [serve, review, --host, 0.0.0.0, --port, "7870"]
---
apiVersion: v1
kind: Service
metadata: {name: review, labels: {tier: service}}
spec: {selector: {app: review}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: review}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: review}}}
---
# Every Materials replica mounts this, so its storage class must allow many writers.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: media}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 100Gi}}
---
# For callers: one address, with only the ready Orchestrators behind it.
apiVersion: v1
kind: Service
metadata: {name: api}
spec:
  selector: {app: orchestrator}
  ports: [{name: grpc, port: 7870, appProtocol: kubernetes.io/h2c}]
