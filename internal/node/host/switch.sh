# shellcheck shell=bash
# Takes a node from one runtime to another, much as a reboot would: images, volumes and logs stay. It follows part.sh
# and runtime.sh.

# check_startable PROGRAM CONFIGURATION fails if the unit would run another containerd, or if this one would not start.
check_startable() {
  local file command problem seen=/
  for file in /{etc,run,usr/local/lib,usr/lib,lib}/systemd/system/containerd.service.d/*.conf; do
    # A drop-in hides those of its name in the later folders.
    if [ ! -e "$file" ] || [[ $seen == */"${file##*/}"/* ]]; then continue; fi
    seen+=${file##*/}/
    command=$(sed -nE 's/^\s*ExecStart\s*=\s*(\S*).*/=\1/p' -- "$file" | tail -n 1)
    [ -z "$command" ] || [ "$command" = =/usr/local/bin/containerd ] ||
      fail "$file sets ExecStart=, so the unit would not run $1: remove that setting, or have it run /usr/local/bin/containerd"
  done
  problem=$("$1" --log-level error --config /dev/stdin config dump 2>&1 >/dev/null <<<"$2") ||
    fail "$problem"$'\n'"$1 cannot load its configuration: correct the files in /etc/containerd/conf.d"
}

# begin_switch MARK VERSIONS does nothing on a host that runs those versions.
begin_switch() {
  [ ! -e "$1" ] || [ "$(<"$1")" != "$2" ] || return 0
  # If Strake is killed, the script runs on to its end.
  trap '' HUP PIPE
  replace_file "$1" 644 0:0 <<<"$2 switching"
  [ -e /etc/kubernetes/kubelet.conf ] || return 0
  systemctl stop kubelet.service
  [[ $(runtime_status) == *RuntimeReady* ]] || return 0
  # The API server ends after what needs it, and before its etcd, so that it finishes its requests.
  stop_pods "$(static_pod container 'kube-apiserver|etcd')" "$(static_pod sandbox 'kube-apiserver|etcd')"
  stop_pods "$(static_pod container etcd)" "$(static_pod sandbox etcd)"
  stop_pods '' ''
}

# end_switch MARK
end_switch() {
  local mark
  mark=$(<"$1")
  [[ $mark == *' switching' ]] || return 0
  [ ! -e /etc/kubernetes/kubelet.conf ] || systemctl start kubelet.service
  replace_file "$1" 644 0:0 <<<"${mark% switching}"
}

# list KIND [FILTER] prints the ids of the CRI's containers or sandboxes.
list() { ctr -n k8s.io containers ls -q "labels.\"io.cri-containerd.kind\"==$1${2:+,$2}"; }

# static_pod KIND NAMES
static_pod() { list "$1" "labels.\"io.kubernetes.pod.namespace\"==kube-system,labels.\"io.kubernetes.pod.name\"~=\"^($2)-\""; }

# stop_pods KEPT_CONTAINERS KEPT_SANDBOXES stops all others. The kubelet tries again to free a pod's address if that fails.
stop_pods() {
  local ids id
  ids=$(list container)
  for id in $ids; do [[ $1 == *$id* ]] || stop_container "$id" & done
  wait
  ids=$(list sandbox)
  for id in $ids; do [[ $2 == *$id* ]] || cri StopPodSandbox "$id" 60 >/dev/null & done
  wait
}

# stop_container ID allows it its pod's grace period, up to ten minutes.
stop_container() {
  local grace
  grace=$(cri ContainerStatus "$1" 10 | grep -aoP 'io\.kubernetes\.pod\.terminationGracePeriod\x12.\K\d+') || grace=30
  grace=$((grace < 600 ? grace : 600))
  cri StopContainer "$1" $((grace + 30)) "$(printf '\\x10\\x%02x\\x%02x' $((grace & 127 | 128)) $((grace >> 7)))" >/dev/null
}

# cri METHOD ID SECONDS [FIELD] sends one gRPC message: field 1 is the id, of 64 bytes, and FIELD adds three bytes.
cri() {
  local size='\x42'
  [ $# = 3 ] || size='\x45'
  printf '\0\0\0\0%b\x0a\x40%s%b' "$size" "$2" "${4-}" | curl --disable --silent --max-time "$3" --noproxy '*' \
    --http2-prior-knowledge --unix-socket /run/containerd/containerd.sock --header 'content-type: application/grpc' \
    --header 'te: trailers' --data-binary @- --output - "http://localhost/runtime.v1.RuntimeService/$1"
}
