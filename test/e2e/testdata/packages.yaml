# The last version that conda-forge has.
apiVersion: strake/v1
kind: Cluster
name: demo
provider:
  local: {egress: false}
bundle: {from: packages}
kubernetes:
  version: 1.34.3
pools:
  control: {role: control-plane, count: 1}
  workers: {count: 2, labels: {tier: web}}
