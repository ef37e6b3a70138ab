# shellcheck shell=bash
# Reads a host's facts and verifies the records of its parts. It changes nothing, and starts few processes, since every
# plan waits for it. The caller defines `block NAME`, which begins a piece of the output.
shopt -s nullglob
strake=/var/lib/strake

# show NAME FILE prints a file, if there is one.
show() {
  local text=
  [ -f "$2" ] || return 0
  IFS= read -r -d '' text <"$2" || true
  block "$1"
  printf %s "$text"
}

# failure prints why a part's checks fail, if they do.
failure() {
  if [ -n "$verify" ]; then
    (set -e && eval "$verify") 2>/dev/null
    # errexit has no effect inside a condition.
    # shellcheck disable=SC2181
    [ $? = 0 ] || echo "its check fails"
  fi
  if [ -n "$check" ]; then
    (set -e && shopt -u nullglob && eval "$check") &>/dev/null
    # shellcheck disable=SC2181
    [ $? = 0 ] || echo "its check fails"
  fi
}

block clock
printf %s "${EPOCHREALTIME-}"
show os /etc/os-release
show hostname /proc/sys/kernel/hostname
show machine-id /etc/machine-id
show memory /proc/meminfo
show limits /proc/1/limits
show owner $strake/owner
block arch
uname -m
block container
if [ -s /run/systemd/container ]; then
  printf %s "$(</run/systemd/container)"
elif manager=$(systemd-detect-virt --container 2>/dev/null); then
  echo "$manager"
fi
[ ! -r /sys/module/apparmor/parameters/enabled ] || show apparmor /sys/module/apparmor/parameters/enabled
block paths
for path in /run/systemd/system /etc/cloud/cloud.cfg.d /etc/dhcp/dhclient-enter-hooks.d /etc/NetworkManager/conf.d \
  /proc/sys/net/bridge /sys/module/*; do
  [ ! -e "$path" ] || echo "$path"
done

# A node has a route to every other, so sending them all would make a plan grow with the square of the cluster.
block ipv4
sed -n '/|--/h; /32 host LOCAL/{x;p;x;p}' /proc/net/fib_trie
show ipv6 /proc/net/if_inet6
if [ -e $strake/owner ]; then
  block routes4
  sed -nE '/^\S+\s+\S+\s+00000000\s/p' /proc/net/route
else
  show routes4 /proc/net/route
fi
show routes6 /proc/net/ipv6_route
# Only iproute2 tells the device of an IPv4 address that has no route of its own.
block devices
if command -v ip >/dev/null; then ip -o -4 address; fi

show resolv /etc/resolv.conf
show resolv-upstream /run/systemd/resolve/resolv.conf
displaced=$strake/displaced/etc/resolv.conf
if [ -L $displaced ]; then
  (cd /etc && show resolv-displaced "$(readlink $displaced)")
else
  show resolv-displaced $displaced
fi
block resolv-link
if [ /etc/resolv.conf -ef /run/systemd/resolve/resolv.conf ]; then echo upstream; fi

if [ ! -e $strake/owner ]; then
  block cores
  nproc
  block listeners
  grep -hs ' 0A ' /proc/net/tcp /proc/net/tcp6 || true
  block kubernetes
  for path in /etc/kubernetes/{*.conf,manifests/*,pki/*}; do echo "$path"; done
fi

block packages
if [ -e /var/lib/dpkg/status ]; then
  dpkg-query --show --showformat='${db:Status-Status}\t${Package}\t${Provides}\n'
fi

all_files=() all_units=(systemd-resolved.service)
for record in "$strake"/parts/*; do
  data='' check='' verify='' files=() units=()
  # shellcheck disable=SC1090
  . "$record"
  all_files+=("${files[@]}") all_units+=("${units[@]}")
  block "part ${record##*/}"
  printf '%s\n' "$data"
  set +e
  failure
  set -e
done

regular=()
block links
for path in "${all_files[@]}"; do
  if [ -L "$path" ]; then
    printf '%s\0' "$path"
    readlink -z -- "$path"
  elif [ -f "$path" ]; then
    regular+=("$path")
  fi
done
if [ ${#regular[@]} != 0 ]; then
  block modes
  stat --printf '%n\0%a\0%U\0%u\0%G\0%g\0' -- "${regular[@]}"
  block hashes
  sha256sum --zero -- "${regular[@]}"
fi

if [ -d /run/systemd/system ]; then
  declare -A asked=()
  units=()
  block unit-names
  for unit in "${all_units[@]}"; do
    [ -z "${asked[$unit]-}" ] || continue
    asked[$unit]=1 units+=("$unit")
    printf '%s\0' "$unit"
  done
  block units
  systemctl show --property=Id,ActiveState,UnitFileState,Type,RemainAfterExit,Result -- "${units[@]}"
fi
