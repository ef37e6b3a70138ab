apiVersion: strake/v1
kind: Cluster
name: diag
provider:
  local: {egress: false}
kubernetes:
  version: 1.37.2
  storage: false
  metrics: false
  loadBalancer: false
  kubeadm:
    cluster:
      apiServer:
        extraEnvs: [{name: GREETING, value: planted-in-env}]
      scheduler:
        extraArgs: [{name: vmodule, value: planted-in-flag=1}]
      controllerManager:
        extraArgs: [{name: cluster-signing-duration, value: 1000h}]
defaults:
  annotations: {example.com/note: planted-in-annotation}
  registries:
    registry.example.com: {username: ci, password: plantedregistry}
  registryMirrors:
    other.example.com: ["https://me:plantedmirror@mirror.example.com"]
  proxy: {https: "http://me:plantedproxy@127.0.0.1:9"}
  services:
    leak:
      files:
        /etc/leak.conf: {content: "password = plantedfile\n", mode: "0600"}
      script: |
        API_TOKEN=plantedscript
        for value in "$API_TOKEN" planted-script-word "$(cat /etc/leak.conf)"; do
          echo "$value" >>/run/leaks
          echo "$value" | base64 >>/run/leaks
        done
        systemd-run --wait --unit strake-leak cat /run/leaks
pools:
  control: {role: control-plane, count: 1}
  workers: {count: 1}
addons:
  chart:
    namespace: kube-system
    helm: {chart: ./chart, values: {word: planted-in-helm}}
