# Three control planes, so that any one can fail, and two named workers.
apiVersion: strake/v1
kind: Cluster
name: ha
provider:
  local: {egress: false}
kubernetes:
  version: 1.37.2
  apiServer:
    extraSANs: [api.ha.invalid]
  kubeadm:
    kubelet: {maxPods: 150}
pools:
  control: {role: control-plane, count: 3}
  workers:
    nodes:
      web:
        labels: {tier: web}
      batch:
        taints: ["dedicated=batch:NoSchedule"]
        annotations: {example.com/owner: data}
