# shellcheck shell=bash

# has_module NAME also holds for one that is built in.
has_module() {
  local name=${1//-/_}
  [ -d "/sys/module/$name" ] || { [ "$name" = br_netfilter ] && [ -d /proc/sys/net/bridge ]; } ||
    grep -qs "/${name//_/[-_]}\.ko" "/lib/modules/$(</proc/sys/kernel/osrelease)/modules.builtin"
}

load_module() { has_module "$1" || modprobe -- "$1"; }

check_module() { has_module "$1" || { echo "the module $1 is not loaded" && exit 1; }; }

# set_sysctl NAME PATH VALUE
set_sysctl() {
  [ -e "$2" ] || { echo "this kernel has no setting $1" >&2 && exit 1; }
  printf '%s\n' "$3" >"$2" || { echo "the kernel does not accept $1 = $3" >&2 && exit 1; }
}

# check_sysctl NAME PATH VALUE
check_sysctl() {
  local words=()
  [ -e "$2" ] || { echo "this kernel has no setting $1" && exit 1; }
  # Some settings can only be written.
  read -r -a words 2>/dev/null <"$2" || return 0
  [ "${words[*]}" = "$3" ] || { echo "$1 is ${words[*]}, not $3" && exit 1; }
}
