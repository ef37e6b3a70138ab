apiVersion: strake/v1
kind: Cluster
name: demo
provider:
  ec2: {region: eu-central-1, zones: [eu-central-1a, eu-central-1b]}
access: {ssh: [198.51.100.7], api: [198.51.100.7]}
kubernetes: {version: 1.34.3}
pools:
  control: {role: control-plane, count: 3}
  dbs:
    count: 2
    ec2: {publicIPv4: false, policies: [AmazonS3ReadOnlyAccess]}
    ssh: {bastion: {address: demo-control-1}}
    disks:
      data: {size: 20Gi, mount: /srv/data, keep: true}
      cache: {size: 10Gi, mount: /srv/cache, keep: false}
    firewall:
      admin: {ports: 30080, from: [198.51.100.0/27]}
loadBalancers:
  admin: {port: 80, targetPort: 30080, pools: [dbs]}
