# The mirror has AWS's cloud controller for the newest Kubernetes, and none of the EBS driver's sidecars.
apiVersion: strake/v1
kind: Cluster
name: demo
provider:
  ec2: {region: eu-central-1}
access:
  ssh: [198.51.100.7]
  api: [198.51.100.7]
kubernetes:
  version: 1.37.2
  storage: false
pools:
  control: {role: control-plane, count: 1, machine: {type: t3.medium}}
  apps:
    count: 1
    machine: {type: m7i.large}
    ec2: {publicIPv4: false}
    ssh: {bastion: {address: demo-control-1}}
    # With a second group, the controller has to tell the two apart by their tags.
    firewall:
      https: {ports: 30443, from: [0.0.0.0/0]}
