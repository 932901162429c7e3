# kubectl apply --kustomize deploy. It is here, and not in kubernetes/, to share hardbank.yaml and .env with Compose.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: hardbank

images:
  - {name: hardbank, newName: registry.example.com/hardbank, newTag: 0.4.0}

resources:
  - kubernetes/namespace.yaml
  - kubernetes/services.yaml
  - kubernetes/console.yaml
  - kubernetes/postgres.yaml

patches:
  - {path: kubernetes/each-deployment.yaml, target: {kind: Deployment, labelSelector: tier=service}}
  - {path: kubernetes/each-service.yaml, target: {kind: Service, labelSelector: tier=service}}

# Their names end in a hash of their content, so a change restarts the pods.
configMapGenerator:
  - {name: config, files: [hardbank.yaml]}
secretGenerator:
  - {name: secrets, envs: [.env]}
