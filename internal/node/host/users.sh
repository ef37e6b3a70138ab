# shellcheck shell=bash
# The accounts that have Strake's lines are listed here, so that one which leaves the file loses its keys.
listed=/var/lib/strake/users

write_keys() {
  [ -z "$2" ] || [ -d "$1/.ssh" ] || mkdir -m 700 -- "$1/.ssh"
  set_block "$1/.ssh/authorized_keys" 600 "$2"
}

read_keys() { has_block "$1/.ssh/authorized_keys" "$2"; }

# as_user NAME FUNCTION BLOCK works in a home with its owner's rights, so that a link there leads nowhere new.
as_user() {
  local entry uid gid home
  entry=$(getent passwd -- "$1") || { echo "the account $1 is missing" && return 1; }
  IFS=: read -r _ _ uid gid _ home _ <<<"$entry"
  { declare -f set_block has_block "$2" && printf '%q ' "$2" "$home" "$3"; } |
    setpriv --reuid="$uid" --regid="$gid" --init-groups env -i PATH="$PATH" bash -euo pipefail
}

# give_keys NAME BLOCK
give_keys() {
  local group=()
  if ! getent passwd -- "$1"; then
    if getent group -- "$1"; then group=(--gid "$1"); fi
    # No password matches *. The default, !, would also have sshd refuse the keys where it does not use PAM.
    useradd --create-home --shell /bin/bash --password '*' "${group[@]}" -- "$1"
  fi
  mkdir -p $listed
  : >"$listed/$1"
  as_user "$1" write_keys "$2"
}

# keep_only NAME... takes the keys from every other account. The accounts and their homes stay.
keep_only() {
  local mark name
  for mark in "$listed"/*; do
    name=${mark##*/}
    [[ -e $mark && " $* " != *" $name "* ]] || continue
    if getent passwd -- "$name"; then as_user "$name" write_keys ''; fi
    rm -- "$mark"
  done
}
