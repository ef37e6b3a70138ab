# shellcheck shell=bash
# What containerd knows of the images of static pods.

# images_of MANIFEST prints its images under the names that containerd gives them.
images_of() {
  sed -nE 's/^[ -]*image: *//; T; s/["'\'' ]//g; s|:[^/:]*@|@|; s|^[^/]*$|library/&|
    \,^([^/]*[.:][^/]*|localhost)/,! s|^|docker.io/|; p' "$1"
}

# etcd_never_ran succeeds only on proof that no etcd has run but the one that was last seen to work. The kubelet keeps a
# pod's last container, also one that has ended. With no container left to tell, the new image has to be missing.
etcd_never_ran() {
  local manifest=/etc/kubernetes/manifests/etcd.yaml used present
  used=$(ctr -n k8s.io containers ls 'labels."io.kubernetes.container.name"==etcd,labels."io.kubernetes.pod.namespace"==kube-system') || return 1
  used=$(awk 'NR > 1 { print $2 }' <<<"$used")
  if [ -n "$used" ]; then
    ! grep -qvxFf <(images_of "/var/lib/strake/kubeadm/copy$manifest") <<<"$used"
  else
    present=$(ctr -n k8s.io images ls -q) && ! grep -qxFf <(images_of $manifest) <<<"$present"
  fi
}

# ensure_images MANIFEST pulls those that are missing, through the mirrors and the proxy that containerd has.
ensure_images() (
  present=$(ctr -n k8s.io images ls -q)
  for image in $(images_of "$1"); do
    ! grep -qxF -- "$image" <<<"$present" || continue
    while IFS= read -r -d '' variable; do
      export "${variable?}"
    done < <(grep -sziE '^(https?|no)_proxy=' "/proc/$(systemctl show --property=MainPID --value containerd)/environ")
    options=(--hosts-dir /etc/containerd/certs.d)
    # ctr 1.6 lacks the flag, and always pulls by itself.
    [[ $(ctr images pull --help) != *--local* ]] || options+=(--local)
    if ! ctr -n k8s.io images pull "${options[@]}" "$image" >/dev/null; then
      echo "the image $image is not on this node and cannot be pulled, so no pod was stopped. Correct its tag, or put it on the node" >&2
      exit 1
    fi
  done
)
