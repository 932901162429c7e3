apiVersion: v1
kind: Namespace
metadata:
  name: hardbank
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
# Nothing gets in but what the policies below allow. Calls out are free, since models can be anywhere.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: closed}
spec:
  podSelector: {}
  policyTypes: [Ingress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: services}
spec:
  podSelector: {matchLabels: {tier: service}}
  ingress:
    - from: [{podSelector: {matchLabels: {tier: service}}}]
      ports: [{port: 7870}]
    - from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
      ports: [{port: 9470}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: postgres}
spec:
  podSelector: {matchLabels: {app: postgres}}
  ingress:
    - from: [{podSelector: {matchLabels: {tier: service}}}]
      ports: [{port: 5432}]
---
# These ask every caller for a token.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: callers}
spec:
  podSelector: {matchExpressions: [{key: app, operator: In, values: [orchestrator, console]}]}
  ingress:
    - ports: [{port: 7870}, {port: 7880}]
