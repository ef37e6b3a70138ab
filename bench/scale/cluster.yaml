apiVersion: strake/v1
kind: Cluster
name: bench
provider:
  ec2: {region: us-east-1}
access:
  ssh: [198.51.100.0/24]
  api: [198.51.100.0/24]
kubernetes:
  version: VERSION
  podCIDR: 100.64.0.0/11
  # The stand-in for the API runs no add-on.
  storage: false
  metrics: false
  loadBalancer: false
defaults:
  machine: {type: t3.medium}
pools:
  control: {role: control-plane, count: 3}
  workers:
    count: WORKERS
    maxUnavailable: UNAVAILABLE
    labels: {team: bench}
