# shellcheck shell=bash

# runtime_status prints the running containerd's answer to the CRI's verbose Status call, which holds its configuration
# as JSON. The request is one gRPC message of two bytes: field 1, verbose, is true.
runtime_status() {
  printf '\0\0\0\0\2\10\1' | curl --disable --silent --max-time 5 --noproxy '*' --http2-prior-knowledge \
    --unix-socket /run/containerd/containerd.sock --header 'content-type: application/grpc' --header 'te: trailers' \
    --data-binary @- --output - http://localhost/runtime.v1.RuntimeService/Status | tr -d '\0'
}

await_runtime() {
  local deadline=$((SECONDS + 90))
  until [[ $(runtime_status) == *RuntimeReady* ]]; do
    [ $SECONDS -lt $deadline ] || unit_failed "answer on /run/containerd/containerd.sock" containerd.service
    sleep 0.05
  done
}

check_runtime() {
  local plugin
  case $(runtime_status) in
  *'"SystemdCgroup":true'*) ;;
  *RuntimeReady*) echo "containerd runs without the systemd cgroup driver" && exit 1 ;;
  *) echo "containerd does not answer" && exit 1 ;;
  esac
  for plugin in /usr/lib/cni/*; do
    [ ! -e "$plugin" ] || [ -e "/opt/cni/bin/${plugin##*/}" ] || { echo "/opt/cni/bin/${plugin##*/} is missing" && exit 1; }
  done
}

# link_plugins puts the distribution's plugins where pod networks look for them, and replaces nothing.
link_plugins() {
  local plugin missing=()
  for plugin in /usr/lib/cni/*; do
    [ ! -e "$plugin" ] || [ -e "/opt/cni/bin/${plugin##*/}" ] || missing+=("$plugin")
  done
  mkdir -p /opt/cni/bin
  [ ${#missing[@]} != 0 ] || return 0
  printf '%s\n' "${missing[@]}" >>/var/lib/strake/cni-links
  ln -sf -t /opt/cni/bin -- "${missing[@]}"
}

unlink_plugins() {
  local plugin
  [ -e /var/lib/strake/cni-links ] || return 0
  while read -r plugin; do
    [ "$(readlink "/opt/cni/bin/${plugin##*/}")" != "$plugin" ] || rm -- "/opt/cni/bin/${plugin##*/}"
  done </var/lib/strake/cni-links
  rmdir /opt/cni/bin /opt/cni 2>/dev/null || true
  rm /var/lib/strake/cni-links
}
