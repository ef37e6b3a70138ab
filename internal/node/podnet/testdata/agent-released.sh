#!/bin/bash
# Keeps this node's part of the pod network in step with the cluster's Nodes: a CNI configuration for its own pod
# block, and a route through VXLAN to every other.
set -euo pipefail
: "${NODE:?}" "${ADDRESS:?}" "${POD_CIDR:?}" "${SERVICE_CIDR:?}"
link=strake.vx
conf=/etc/cni/net.d/10-strake.conflist
kubeconfig=/etc/kubernetes/kubelet.conf
declare -A block_of address_of

# A block's tunnel end has a MAC address made from the block, so nodes need not tell each other theirs.
set_mac() {
  local IFS=.
  # shellcheck disable=SC2086 # split into the four bytes
  printf -v mac '02:53:%02x:%02x:%02x:%02x' ${1%/*}
}

ensure_rule() { iptables -w -t "$1" -C "${@:2}" 2>/dev/null || iptables -w -t "$1" -A "${@:2}"; }

# kube-proxy rewrites a Service's address only after the kernel has found some route for it.
route_services() { [ -n "$(ip -4 route show default)" ] || ip route replace "$SERVICE_CIDR" dev $link src "$ADDRESS"; }

set_up_link() {
  uplink=$(ip -o -4 address show to "$ADDRESS/32" | { read -r _ name _ && echo "$name"; }) ||
    { echo "no interface has the address $ADDRESS" >&2; exit 1; }
  [[ $(ip -o link show dev "$uplink") =~ mtu\ ([0-9]+) ]]
  mtu=$((BASH_REMATCH[1] - 50))
  [[ $(ip -d link show dev $link 2>/dev/null) == *" local $ADDRESS dev $uplink "* ]] || {
    ip link delete $link 2>/dev/null || true
    ip link add $link type vxlan id 1 local "$ADDRESS" dev "$uplink" dstport 8472 nolearning
  }
  ip link set $link mtu $mtu up
  route_services
  local protocol ours=(-m comment --comment strake-pod-network)
  # A stateless firewall lets replies in by their port, and keeps the NodePorts below these closed.
  for protocol in tcp udp; do
    ensure_rule nat POSTROUTING -p $protocol -s "$POD_CIDR" ! -d "$POD_CIDR" "${ours[@]}" -j MASQUERADE --to-ports 32768-60999 --random-fully
  done
  ensure_rule nat POSTROUTING -s "$POD_CIDR" ! -d "$POD_CIDR" "${ours[@]}" -j MASQUERADE --random-fully
  # A pod that calls a Service before kube-proxy has its rule would otherwise wait for a connection that never opens.
  ensure_rule filter FORWARD -p tcp --syn -s "$POD_CIDR" -d "$SERVICE_CIDR" "${ours[@]}" -j REJECT --reject-with tcp-reset
  ensure_rule filter FORWARD -s "$POD_CIDR" "${ours[@]}" -j ACCEPT
  ensure_rule filter FORWARD -d "$POD_CIDR" "${ours[@]}" -j ACCEPT
}

take_block() {
  set_mac "$1"
  if [[ $(ip -o link show dev $link) != *" $mac "* ]]; then
    # A new MAC address clears the neighbours, and losing the old block's address clears the routes.
    ip -4 address flush dev $link
    ip link set $link address "$mac"
    route_services
    local name
    for name in "${!block_of[@]}"; do add_route "$name"; done
  fi
  ip address replace "${1%/*}/32" dev $link
  mkdir -p "${conf%/*}"
  # 0.4.0 is the latest that Ubuntu 22.04's plugins know.
  cat >$conf.new <<JSON
{
  "cniVersion": "0.4.0",
  "name": "strake",
  "plugins": [
    {
      "type": "bridge", "bridge": "cni0", "mtu": $mtu,
      "isDefaultGateway": true, "forceAddress": true, "hairpinMode": true,
      "ipam": {"type": "host-local", "ranges": [[{"subnet": "$1"}]]}
    },
    {"type": "portmap", "capabilities": {"portMappings": true}}
  ]
}
JSON
  mv $conf.new $conf
}

add_route() {
  local block=${block_of[$1]} address=${address_of[$1]}
  [ -n "$block" ] && [ -n "$address" ] || return 0
  set_mac "$block"
  ip neighbour replace "${block%/*}" lladdr "$mac" dev $link nud permanent
  bridge fdb replace "$mac" dev $link dst "$address" self permanent
  ip route replace "$block" via "${block%/*}" dev $link onlink
}

drop_route() {
  set_mac "$1"
  ip route delete "$1" dev $link 2>/dev/null || true
  ip neighbour delete "${1%/*}" dev $link 2>/dev/null || true
  bridge fdb delete "$mac" dev $link self 2>/dev/null || true
}

# see NAME BLOCK ADDRESS: follow another Node. An empty block means that it has none, or is gone.
see() {
  local old=${block_of[$1]:-}
  [ "$old ${address_of[$1]:-}" != "$2 $3" ] || return 0
  block_of[$1]=$2 address_of[$1]=$3
  [ -z "$old" ] || [ "$old" = "$2" ] || drop_route "$old"
  add_route "$1"
}

nodes() { kubectl --kubeconfig $kubeconfig --cache-dir /run/strake-pod-network get nodes "$@"; }
template() { printf '%s' "{$1.metadata.name},{$1.spec.podCIDR},{$1.status.addresses[?(@.type==\"InternalIP\")].address}{\"\\n\"}"; }

# follow runs until the watch ends, as it does when an API server restarts.
follow() {
  local listed="" name block address event own="" route
  # The watch does not tell of Nodes that went before it began. A new node has no such routes, and is spared the list.
  while read -r route _; do
    [ "$route" != "$SERVICE_CIDR" ] || continue
    [ -n "$listed" ] || listed=$(nodes --request-timeout 30s -o jsonpath="{range .items[*]}$(template ''){end}" </dev/null) || return 0
    [[ $listed == *",$route,"* ]] || drop_route "$route"
  done < <(ip -4 route show dev $link)
  block_of=() address_of=()
  while IFS=, read -r event name block address; do
    [ "$event" != DELETED ] || block=""
    [[ $block =~ ^[0-9.]+/[0-9]+$ ]] || block=""
    [ -n "$name" ] || continue
    if [ "$name" != "$NODE" ]; then
      # A node names its own address, so a bad one must not stop the others.
      address=${address%% *}
      [[ $address =~ ^[0-9.]+$ ]] || address=""
      see "$name" "$block" "$address" || echo "no route to the pods of $name" >&2
    elif [ -n "$block" ] && [ "$block" != "$own" ]; then
      own=$block
      take_block "$block"
    fi
  done < <(nodes --watch --output-watch-events -o jsonpath="{.type},$(template .object)")
}

# Until kubeadm has ended there may be no API, and each kubectl would take processor time from the one that starts.
joining() { [ -e /var/lib/strake/kubeadm/began ] && [ ! -e /var/lib/strake/kubeadm/done ]; }

set_up_link
# Waiting to read from a silent pipe starts no process, as sleep would.
exec {silence}<> <(:)
while :; do
  if [ -e $kubeconfig ] && ! joining; then follow; fi
  read -r -t 0.25 -u "$silence" || true
done
