# A managed cluster on a DECORT platform. The ids are those of the simulator's catalogue:
#   strake-sandbox run -- strake apply -f decort.yaml
apiVersion: strake/v1
kind: Cluster
name: shop

provider:
  decort:
    resourceGroupID: 1
    catalogItemID: 1
    description: The web shop
    loadBalancer:
      sysctls: {net.core.somaxconn: "4096"}
    timeouts: {create: 45m}

kubernetes:
  cni: flannel
  kubeadm:
    kubeProxy: {mode: iptables}

pools:
  control:
    role: control-plane
    count: 1
    machine: {cpu: 2, memory: 4Gi}
  web:
    count: 2
    machine: {cpu: 2, memory: 4Gi, rootDisk: 30Gi}
    labels: {tier: web}
