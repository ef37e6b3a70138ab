apiVersion: strake/v1
kind: Cluster
name: vip
provider:
  local: {}
kubernetes:
  version: 1.37.2
  storage: false
  metrics: false
pools:
  control: {role: control-plane, count: 3}
