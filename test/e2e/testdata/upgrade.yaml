apiVersion: strake/v1
kind: Cluster
name: up
provider:
  local: {egress: false}
kubernetes:
  version: 1.33.4
defaults:
  registryMirrors: # for the image of the pods that are served throughout
    registry.k8s.io: ["http://mirror.test:5000"]
pools:
  control: {role: control-plane, count: 3}
  workers: {count: 2}
