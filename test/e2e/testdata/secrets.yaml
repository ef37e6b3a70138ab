apiVersion: strake/v1
kind: Cluster
name: vault
provider:
  local: {egress: false}
kubernetes:
  version: 1.37.2
  secretsEncryption: false
  storage: false
  metrics: false
  loadBalancer: false
pools:
  control: {role: control-plane, count: 3}
  workers: {count: 2}
