apiVersion: strake/v1
kind: Cluster
name: demo

provider:
  decort:
    resourceGroupID: 1
    catalogItemID: 1
    deletePermanently: true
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
