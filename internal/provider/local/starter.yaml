apiVersion: strake/v1
kind: Cluster
# Nodes are named after the cluster and their pool: demo-workers-1.
name: demo

# Machines are system containers on this computer. That takes Linux and root; `strake doctor` checks the rest.
provider:
  local:
    # Gives the machines a route out, through NAT, so that pods can pull images. Needs net.ipv4.ip_forward=1.
    egress: true
    # ports: {8080: 30080} # from localhost:8080 to that NodePort

# Without this, Strake picks a free range from 10.77.0.0/24 upward.
# network:
#   cidr: 10.77.0.0/24

kubernetes:
  # Raise it to upgrade the cluster.
  version: 1.37.2
  # A default StorageClass, `kubectl top` and addresses for LoadBalancer Services come with it, unless they are false.
  # storage: false
  # metrics: false
  # loadBalancer: false

# For every node, unless its pool says otherwise.
defaults:
  image: debian-13 # or debian-12
  # machine: {cpu: 2, memory: 2Gi}
  # mounts: {/src: {source: ./src, readOnly: true}} # a folder of this computer, for hostPath volumes

pools:
  control:
    role: control-plane
    count: 1 # or 3, to survive the loss of one
    # schedulable: true
  workers:
    count: 2
    # labels: {tier: web}
    # kubelet: {maxPods: 200}
    # disks:
    #   data: {size: 10Gi, mount: /srv/data} # outlives the cluster, unless it has `keep: false`

# Stops the machines and keeps their data.
# stopped: true
