apiVersion: strake/v1
kind: Cluster
name: day
provider:
  local: {egress: false}
kubernetes:
  version: 1.37.2
  drain: {timeout: 1m}
pools:
  control: {role: control-plane, count: 1}
  workers:
    nodes: {a: {}, b: {}, c: {}}
