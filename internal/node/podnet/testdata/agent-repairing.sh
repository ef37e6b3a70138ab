#!/bin/bash
# Keeps this node's part of the pod network in step with the cluster's Nodes: a CNI configuration for its own pod
# block, and a route through VXLAN to every other. Every few seconds it also restores whatever of that has been lost.
# It leaves alone what is right, so pods do not notice a restart of it.
set -uo pipefail
: "${NODE:?}" "${ADDRESS:?}" "${POD_CIDR:?}" "${SERVICE_CIDR:?}" "${PORT:?}"
link=strake.vx
conf=/etc/cni/net.d/10-strake.conflist
kubeconfig=/etc/kubernetes/kubelet.conf
run=/run/strake-pod-network
# address_of has the address of each other node, by its pod block.
declare -A address_of=()
own="" problem="" logged="" good_routes=""

# try COMMAND keeps the first failure of a round, and lets the round go on.
try() {
  local said
  said=$("$@" 2>&1) || { problem=${problem:-"$1 failed: ${said%%$'\n'*}"} && return 1; }
}

# A block's tunnel end has a MAC address made from the block, so nodes need not tell each other theirs.
set_mac() {
  local IFS=.
  # shellcheck disable=SC2086 # split into the four bytes
  printf -v mac '02:53:%02x:%02x:%02x:%02x' ${1%/*}
}

restore_link() {
  local addresses uplink shown
  addresses=$(ip -o -4 address)
  [[ $addresses =~ ([^ ]+)\ +inet\ "$ADDRESS"[/\ ] ]] || { problem="no interface has the address $ADDRESS" && return 1; }
  uplink=${BASH_REMATCH[1]}
  [[ $(ip -o link show dev "$uplink") =~ mtu\ ([0-9]+) ]] || { problem="$uplink has no MTU" && return 1; }
  mtu=$((BASH_REMATCH[1] - 50))
  if ((${MTU:-0} > mtu)); then
    problem="kubernetes.vxlan.mtu is $MTU, and $uplink has room for only $mtu"
  else
    mtu=${MTU:-$mtu}
  fi

  set_mac "${own:-0.0.0.0}"
  shown=$(ip -d -o link show dev $link 2>/dev/null)
  if [[ $shown != *" local $ADDRESS dev $uplink "*" dstport $PORT "* ]]; then
    [ -z "$shown" ] || ip link delete $link
    # udev may replace the MAC address of a link that is created without one.
    try ip link add $link address "$mac" type vxlan id 1 local "$ADDRESS" dev "$uplink" dstport "$PORT" nolearning || return
    addresses=""
  elif [[ $own && $shown != *" $mac "* ]]; then
    try ip -4 address flush dev $link
    try ip link set $link address "$mac"
    addresses=""
  fi
  [[ $addresses && $shown == *[,\<]UP[,\>]*" mtu $mtu "* ]] || try ip link set $link mtu "$mtu" up
  [[ ! $own || $addresses == *" inet ${own%/*}/32 "* ]] || try ip address replace "${own%/*}/32" dev $link
  # VMware's network card gives VXLAN packets wrong checksums if they are left to it.
  if compgen -G '/sys/bus/pci/drivers/vmxnet3/*:*' >/dev/null; then try ethtool -K $link tx-checksum-ip-generic off; fi
  return 0
}

restore_conf() {
  local have="" want
  # 0.4.0 is the latest that Ubuntu 22.04's plugins know.
  want='{
  "cniVersion": "0.4.0",
  "name": "strake",
  "plugins": [
    {
      "type": "bridge", "bridge": "cni0", "mtu": '$mtu',
      "isDefaultGateway": true, "forceAddress": true, "hairpinMode": true,
      "ipam": {"type": "host-local", "ranges": [[{"subnet": "'$own'"}]]}
    },
    {"type": "portmap", "capabilities": {"portMappings": true}}
  ]
}'
  [ ! -e $conf ] || have=$(<$conf)
  [ "$have" = "$want" ] || { try mkdir -p "${conf%/*}" && try tee $conf.new <<<"$want" && try mv $conf.new $conf; }
}

# restore_rules TABLE CHAIN RULE...: their order matters, so if one is missing all are replaced, in one transaction.
restore_rules() {
  local table=$1 chain=$2 line old=() new=()
  shift 2
  while read -r line; do
    [[ $line != *"--comment strake-pod-network "* ]] || old+=("-D${line#-A}")
  done <<<"$(iptables -w -t "$table" -S "$chain" 2>/dev/null)"
  [ ${#old[@]} != $# ] || return 0
  for line; do new+=("-A $chain -m comment --comment strake-pod-network $line"); done
  try iptables-restore -w --noflush <<<"$(printf '%s\n' "*$table" "${old[@]}" "${new[@]}" COMMIT)"
}

# add_routes BLOCK...
add_routes() {
  local block routes="" entries=""
  for block; do
    set_mac "$block"
    entries+="fdb replace $mac dev $link dst ${address_of[$block]} self permanent"$'\n'
    routes+="neighbour replace ${block%/*} lladdr $mac dev $link nud permanent"$'\n'
    routes+="route replace $block via ${block%/*} dev $link onlink"$'\n'
  done
  try bridge -force -batch - <<<"$entries"
  try ip -force -batch - <<<"$routes"
}

drop_route() {
  unset "address_of[$1]"
  set_mac "$1"
  ip route delete "$1" dev $link
  ip neighbour delete "${1%/*}" dev $link
  bridge fdb delete "$mac" dev $link self
} 2>/dev/null

show_routes() {
  echo "${!address_of[*]} ${address_of[*]}"
  ip -4 route show dev $link
  ip -4 neighbour show dev $link nud permanent
  bridge fdb show dev $link
}

# Looking up each route would be slow in a large cluster. So all are compared at once with a listing that is known to be
# right, because adding them all again did not change it.
restore_routes() {
  local shown problem_before=$problem
  [ ${#address_of[@]} != 0 ] || return 0
  shown=$(show_routes)
  [ "$shown" != "$good_routes" ] || return 0
  problem=""
  add_routes "${!address_of[@]}"
  if [[ ! $problem && $(show_routes) == "$shown" ]]; then good_routes=$shown; fi
  problem=${problem_before:-$problem}
}

restore() {
  local now leaving="-s $POD_CIDR ! -d $POD_CIDR -j MASQUERADE --random-fully"
  problem=""
  if restore_link; then
    [ -z "$own" ] || restore_conf
    # kube-proxy rewrites a Service's address only after the kernel has found some route for it.
    [ -n "$(ip -4 route show default)" ] || try ip route replace "$SERVICE_CIDR" dev $link src "$ADDRESS"
    restore_routes
  fi
  # A stateless firewall lets replies in by their port, and keeps the NodePorts below these closed.
  restore_rules nat POSTROUTING "-p "{tcp,udp}" $leaving --to-ports 32768-60999" "$leaving"
  # A pod that calls a Service before kube-proxy has its rule would otherwise wait for a connection that never opens.
  restore_rules filter FORWARD "-p tcp --syn -s $POD_CIDR -d $SERVICE_CIDR -j REJECT --reject-with tcp-reset" \
    "-s $POD_CIDR -j ACCEPT" "-d $POD_CIDR -j ACCEPT"
  [ "$problem" = "$logged" ] || echo "${problem:-all is in place again}" >&2
  logged=$problem
  # A plan reads the first line. The file is not truncated first, so it is never seen empty.
  read -r now _ </proc/uptime
  echo "${now%.*} $problem" 1<>$run/status
}

# The watch does not tell of Nodes that went before it began.
drop_unlisted() {
  local block
  local -A listed=()
  while read -r block; do [ -z "$block" ] || listed[$block]=1; done <$run/blocks
  while read -r block _; do
    [[ ! $block || $block == "$SERVICE_CIDR" || ${listed[$block]:-} ]] || drop_route "$block"
  done < <(ip -4 route show dev $link && printf '%s\n' "${!address_of[@]}")
}

# see EVENT NAME BLOCK ADDRESS
see() {
  local byte='(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])'
  [[ $3 =~ ^[0-9.]+/[0-9]+$ ]] || return 0
  if [ "$1" = DELETED ]; then
    drop_route "$3"
  elif [ "$2" = "$NODE" ]; then
    [ "$3" != "$own" ] || return 0
    own=$3
    [ -z "${address_of[$own]:-}" ] || drop_route "$own"
    restore
  # A node names its own address, so a bad one must not count as a failure here.
  elif [[ $4 =~ ^($byte\.){3}$byte$ && $4 != "${address_of[$3]:-}" ]]; then
    address_of[$3]=$4
    add_routes "$3"
  fi
}

nodes() { kubectl --kubeconfig $kubeconfig --cache-dir $run/cache get nodes "$@"; }

list_blocks() {
  nodes --request-timeout 30s -o jsonpath='{range .items[*]}{.spec.podCIDR}{"\n"}{end}' >$run/blocks.new &&
    mv $run/blocks.new $run/blocks && echo LISTED
}

# Until kubeadm has ended there may be no API, and each kubectl would take processor time from the one that starts.
joining() { [ -e /var/lib/strake/kubeadm/began ] && [ ! -e /var/lib/strake/kubeadm/done ]; }

# Waiting to read from a silent pipe starts no process, as sleep would.
exec {silence}<> <(:)
pause() { read -r -t "$1" -u "$silence" || true; }

# watch prints a line for each change of a Node. It begins again when an API server restarts.
watch() {
  local line fresh=yes fields='{.type},{.object.metadata.name},{.object.spec.podCIDR},'
  fields+='{.object.status.addresses[?(@.type=="InternalIP")].address}{"\n"}'
  # A new node has no routes to drop, and is spared the list.
  [[ $(ip -4 route show dev $link) != *via* ]] || fresh=""
  while :; do
    if [ -e $kubeconfig ] && ! joining && { [ -n "$fresh" ] || list_blocks; }; then
      fresh=""
      # kubectl writes a line in pieces, between which a TICK could fall.
      nodes --watch --output-watch-events -o jsonpath="$fields" | while read -r line; do echo "$line"; done
    fi
    pause 0.25
  done
}

mkdir -p $run
if [[ -e $conf && $(<$conf) =~ \"subnet\":\ \"([0-9./]+)\" ]]; then own=${BASH_REMATCH[1]}; fi
restore
while IFS=, read -r event name block address; do
  case $event in
  TICK) restore ;;
  LISTED) drop_unlisted ;;
  *) see "$event" "$name" "$block" "${address%% *}" ;;
  esac
done < <(
  watch &
  while pause 5 && echo TICK; do :; done
)
