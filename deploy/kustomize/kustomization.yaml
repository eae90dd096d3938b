# A base for `kubectl apply -k`. docs/kubernetes.md shows the overlay that sets the image and the tokens.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tensord
resources:
  - namespace.yaml
  - tensord.yaml
