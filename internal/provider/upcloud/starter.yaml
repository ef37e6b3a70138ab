apiVersion: strake/v1
kind: Cluster
# Nodes are named after the cluster and their pool: demo-workers-1.
name: demo

# Credentials come from UPCLOUD_TOKEN, or from UPCLOUD_USERNAME and UPCLOUD_PASSWORD.
# The cluster needs some too, for volumes and load balancers: UPCLOUD_CLUSTER_TOKEN, or else it gets yours.
provider:
  upcloud:
    zone: fi-hel1
    # firewall: {denyOutbound: true}
    # loadBalancerPlan: production-small

# The private network, which carries all traffic between nodes.
network:
  cidr: 172.16.0.0/24

# Put this computer's public address in place of 198.51.100.7. Nothing else gets in.
access:
  api: [198.51.100.7]
  ssh: [198.51.100.7]

kubernetes:
  # Raise it to upgrade the cluster.
  version: 1.37.2
  # With both of these, the cluster holds no credentials for UpCloud.
  # storage: false
  # loadBalancer: {enabled: false}

# For every node, unless its pool says otherwise.
defaults:
  image: debian-13 # or ubuntu-24.04, or a template's title or UUID
  machine: {type: 2xCPU-4GB} # or {cpu: 2, memory: 4Gi, rootDisk: 100Gi}

pools:
  control:
    role: control-plane
    count: 1 # or 3, on separate hosts and behind a load balancer
  workers:
    count: 2
    # disks:
    #   data: {size: 100Gi, type: maxiops, mount: /srv/data}
    # firewall:
    #   node-ports: {ports: 30000-32767, from: [192.0.2.0/24]}

# Each admits the sources that its nodes' firewall admits at targetPort.
# loadBalancers:
#   http: {port: 80, targetPort: 30080, pools: [workers]}
