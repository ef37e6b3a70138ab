#!/bin/bash
# shell-agent.sh OWN PEER sets up what the last release's shell agent left on a node with one peer. Node N has the
# address 10.77.0.1N and the pod CIDR 10.244.N.0/24.
set -euo pipefail
own=$1 peer=$2 link=strake.vx pods=10.244.0.0/16 services=10.96.0.0/16

ip link add $link address "02:53:0a:f4:0$own:00" type vxlan id 1 local "10.77.0.1$own" dev eth0 dstport 8472 nolearning
ip link set $link mtu 1450 up
ip address add "10.244.$own.0/32" dev $link
ip route add $services dev $link src "10.77.0.1$own"
ip neighbour add "10.244.$peer.0" lladdr "02:53:0a:f4:0$peer:00" dev $link nud permanent
bridge fdb add "02:53:0a:f4:0$peer:00" dev $link dst "10.77.0.1$peer" self permanent
ip route add "10.244.$peer.0/24" via "10.244.$peer.0" dev $link onlink

mark=(-m comment --comment strake-pod-network)
for protocol in tcp udp; do
  iptables -t nat -A POSTROUTING -p $protocol -s $pods ! -d $pods "${mark[@]}" -j MASQUERADE --to-ports 32768-60999 --random-fully
done
iptables -t nat -A POSTROUTING -s $pods ! -d $pods "${mark[@]}" -j MASQUERADE --random-fully
iptables -A FORWARD -p tcp --syn -s $pods -d $services "${mark[@]}" -j REJECT --reject-with tcp-reset
iptables -A FORWARD -s $pods "${mark[@]}" -j ACCEPT
iptables -A FORWARD -d $pods "${mark[@]}" -j ACCEPT

mkdir -p /etc/cni/net.d
cat >/etc/cni/net.d/10-strake.conflist <<JSON
{
  "cniVersion": "0.4.0",
  "name": "strake",
  "plugins": [
    {
      "type": "bridge", "bridge": "cni0", "mtu": 1450,
      "isDefaultGateway": true, "forceAddress": true, "hairpinMode": true,
      "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.244.$own.0/24"}]]}
    },
    {"type": "portmap", "capabilities": {"portMappings": true}}
  ]
}
JSON
