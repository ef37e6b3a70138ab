# Three control planes over three zones, and workers in private subnets behind a load balancer.
# Put your own address under access first.
# `strake-sandbox run --machines -- strake apply -f ec2.yaml` tries it at no cost, with `storage: false` and `loadBalancer: false`.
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
pools:
  control:
    role: control-plane
    count: 3
    machine: {cpu: 2, memory: 4Gi}
  apps:
    count: 2
    machine: {type: m7i.large, rootDisk: 40Gi}
    ec2: {publicIPv4: false}
    ssh:
      bastion: {address: demo-control-1}
    disks:
      data: {size: 50Gi, encrypted: true, mount: /srv/data}
    firewall:
      https: {ports: 30443, from: [0.0.0.0/0]}
loadBalancers:
  https: {port: 443, targetPort: 30443, pools: [apps]}
