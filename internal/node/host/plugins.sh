# shellcheck shell=bash
# Links and checks the CNI plugins of a bundled runtime. It follows runtime.sh.

# link_bundled FOLDER links the CNI plugins there, in place of Strake's earlier links. A pod network's own copy stays.
link_bundled() {
  local plugin missing=()
  unlink_plugins
  mkdir -p /opt/cni/bin
  find /opt/cni/bin -maxdepth 1 -lname '/opt/strake/runtime/*' ! -lname "$1/*" -delete
  for plugin in "$1"/*; do
    [ -e "/opt/cni/bin/${plugin##*/}" ] || missing+=("$plugin")
  done
  [ ${#missing[@]} = 0 ] || ln -sf -t /opt/cni/bin -- "${missing[@]}"
}

# check_bundled FOLDER PROGRAM
check_bundled() {
  local plugin running
  case $(runtime_status) in
  *'"SystemdCgroup":true'*) ;;
  *RuntimeReady*) echo "containerd runs without the systemd cgroup driver" && exit 1 ;;
  *) echo "containerd does not answer" && exit 1 ;;
  esac
  running=$(readlink "/proc/$(systemctl show --property=MainPID --value containerd.service)/exe") || running=nothing
  [ "${running% (deleted)}" = "$(readlink -m -- "$2")" ] || { echo "containerd.service runs $running, not $2" && exit 1; }
  for plugin in "$1"/*; do
    [ -e "/opt/cni/bin/${plugin##*/}" ] || { echo "/opt/cni/bin/${plugin##*/} is missing" && exit 1; }
  done
}
