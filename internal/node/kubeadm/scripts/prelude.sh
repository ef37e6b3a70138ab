# shellcheck shell=bash
# What every script that runs kubeadm begins with. They set $bin to the folder of the binaries to use.
: "${bin:?}"
own=/var/lib/strake/kubeadm work=/run/strake-kubeadm

# If Strake is killed, the script runs on to its end, and the next one waits for it here.
trap '' HUP PIPE
exec 9>/run/strake-kubeadm.lock
flock --wait 600 9 || { echo "an earlier run of kubeadm has not ended in ten minutes" >&2; exit 1; }
umask 077
mkdir -p $own $work
trap 'rm -rf $work' EXIT

# kubeadm writes to a file, since a closed connection would end it halfway.
kubeadm() {
  (umask 022; exec "$bin/kubeadm" "$@") >$own/last.log 2>&1 </dev/null 9>&- && return
  grep -v -e '^To see the stack trace' -e '^[[:space:]]*$' $own/last.log | tail -n 12 >&2
  echo "kubeadm's whole output is in $own/last.log on this node" >&2
  return 1
}

# put PATH MODE: replace a file with stdin, atomically.
put() {
  (umask 022; mkdir -p "${1%/*}")
  # The kubelet would take a temporary file among its manifests for a pod, unless its name begins with a dot.
  local temp=${1%/*}/.${1##*/}.new
  cat >"$temp"
  chmod "$2" "$temp"
  sync "$temp"
  mv -f "$temp" "$1"
}

use_binaries() { ln -sfn "$bin"/{kubeadm,kubectl,kubelet} /usr/local/bin/; }

# remember FILE...: keep copies, by which drift is seen and mended.
remember() {
  local file
  for file; do put "$own/copy$file" 600 <"$file"; done
}
remember_kubelet() { remember /var/lib/kubelet/{config.yaml,kubeadm-flags.env}; }
remember_pods() { remember /etc/kubernetes/manifests/{etcd,kube-apiserver,kube-controller-manager,kube-scheduler}.yaml; }

# containers_of NAME lists the containers of a static pod, also those that have ended.
containers_of() {
  ctr -n k8s.io containers ls -q "labels.\"io.kubernetes.container.name\"==$1,labels.\"io.kubernetes.pod.namespace\"==kube-system"
}
