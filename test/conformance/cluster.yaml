# A default cluster. Its nodes pull the suite's images from the mirror.
apiVersion: strake/v1
kind: Cluster
name: conformance
provider:
  local: {}
kubernetes:
  version: 1.37.2
defaults:
  registryMirrors:
    registry.k8s.io: ["http://mirror.test:5000"]
pools:
  control: {role: control-plane, count: 1}
  workers: {count: 2}
