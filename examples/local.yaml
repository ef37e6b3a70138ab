# One control plane and two workers, as containers on this computer.
apiVersion: strake/v1
kind: Cluster
name: demo
provider:
  local:
    egress: false # no route out; Strake brings the images
kubernetes:
  version: 1.37.2
pools:
  control: {role: control-plane, count: 1}
  workers: {count: 2, labels: {tier: web}}
