# shellcheck shell=bash
# Puts in the manifests that $work/config.yaml gives the API server, the controller manager and the scheduler, and etcd's
# if $with_etcd is true. `kubeadm upgrade` writes the same, but waits after each until its mirror pod has caught up.
# With $etcd_later, etcd only gets its image.
: "${work:?}" "${with_etcd:?}" "${etcd_later:?}"
manifests=/etc/kubernetes/manifests
mkdir -p "$work/pods"
KUBEADM_INIT_DRYRUN_DIR=$work/pods kubeadm init phase control-plane all --dry-run --config "$work/config.yaml"
if $with_etcd; then
  KUBEADM_INIT_DRYRUN_DIR=$work/pods kubeadm init phase etcd local --dry-run --config "$work/config.yaml"
fi

differs() { ! cmp -s "$(find "$work/pods" -name "$1.yaml")" "$manifests/$1.yaml"; }
outgoing=""
swap() {
  outgoing+=$(containers_of "$1")$'\n'
  put "$manifests/$1.yaml" 600 <"$(find "$work/pods" -name "$1.yaml")"
}
running() { ctr -n k8s.io tasks ls | awk '$3 == "RUNNING" { print $1 }'; }
await_end() {
  local end=$((SECONDS + 30))
  while [ $SECONDS -lt $end ] && grep -qxF "$1" <(running); do sleep 0.2; done
}

for name in etcd kube-apiserver kube-controller-manager kube-scheduler; do
  new=$(find "$work/pods" -name "$name.yaml")
  if [ -n "$new" ] && differs $name; then ensure_images "$new"; fi
done

servers=$(containers_of kube-apiserver)
if $with_etcd && ! $etcd_later && differs etcd; then
  # An API server whose etcd is down holds requests for many seconds. One that has stopped sends its clients to another.
  if differs kube-apiserver; then
    swap kube-apiserver
  else
    for id in $servers; do ctr -n k8s.io tasks kill --signal SIGTERM "$id" 2>/dev/null || true; done
  fi
  await_end "$servers"
  swap etcd
fi
for name in kube-apiserver kube-controller-manager kube-scheduler; do
  if differs $name; then swap $name; fi
done

# The kubelet ends the old pods at once, and then sits out back-offs of 20 s or more, which a restart makes it forget.
if [ -n "$outgoing" ]; then
  await_end "$outgoing"
  systemctl restart kubelet
fi
