apiVersion: v2
name: tensord
description: Keeps named tensors in memory and computes on them, over gRPC
type: application
version: 0.1.0
appVersion: 0.1.0
# For the `sleep` action of preStop, since the image has no shell.
kubeVersion: ">=1.30.0-0"
