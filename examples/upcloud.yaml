# A control plane and two workers on UpCloud, with a managed load balancer in front of a NodePort.
# It needs UPCLOUD_TOKEN, or no account at all under `strake-sandbox run --machines` with `storage: false` and
# `loadBalancer: false`.
apiVersion: strake/v1
kind: Cluster
name: harbour

provider:
  upcloud:
    zone: de-fra1
    firewall: {denyOutbound: true}

# The sandbox's machines see you as 198.51.100.7. On UpCloud, put your own addresses here.
access:
  api: [198.51.100.0/27]
  ssh: [198.51.100.7]

ssh:
  user: admin

kubernetes:
  version: 1.37.2

defaults:
  image: debian-13
  tags: {team: platform}

pools:
  control:
    role: control-plane
    count: 1
    machine: {type: 2xCPU-4GB}
  web:
    count: 2
    machine: {cpu: 2, memory: 6Gi, rootDisk: 40Gi}
    disks:
      cache: {size: 20Gi, type: standard, mount: /srv/cache, keep: false}
    firewall:
      node-ports: {ports: 30000-32767, from: [198.51.100.0/27]}

# It admits the sources that node-ports admits.
loadBalancers:
  web: {port: 80, targetPort: 30080, pools: [web]}
