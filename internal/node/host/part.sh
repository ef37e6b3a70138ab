# shellcheck shell=bash
# The steps by which a part is applied and removed. Each is safe to repeat.
#
# Under $strake, taken/ has a mark for each file, folder and unit that a part has taken charge of, and displaced/ has
# the files that were there before.
strake=/var/lib/strake
umask 022
mkdir -p /run/strake $strake
[ -d $strake/displaced ] || install -d -m 700 $strake/{parts,taken,displaced}

fail() {
  printf '%s\n' "$*" >&2
  exit 1
}

# lock_part KEY waits for a run that outlived its connection.
lock_part() {
  exec 8>"/run/strake/part-$1.lock"
  flock 8
}

# mark_of KIND NAME sets $mark.
mark_of() {
  mark=$(printf %s "$2" | sha256sum)
  mark=$strake/taken/$1-${mark%% *}
}

# replace_file PATH MODE OWNER puts stdin there, whole or not at all.
replace_file() {
  local new
  new=$(mktemp -- "${1%/*}/.strake.XXXXXX") || fail "cannot write $1"
  # Once the file has its owner, that user could swap it for a link, so it is reached by its descriptor.
  if ! { cat >&7 && chown -- "$3" /dev/fd/7 && chmod "$2" /dev/fd/7 && sync /dev/fd/7 && move_file "$new" "$1"; } 7<>"$new"; then
    rm -f -- "$new"
    fail "cannot write $1"
  fi
}

move_file() {
  # A container's manager may have mounted the file, and then it cannot be renamed over.
  if [ ! -L "$2" ] && mountpoint -q -- "$2"; then
    cat -- "$1" >"$2" && rm -- "$1"
  else
    mv -fT -- "$1" "$2"
  fi
}

# save_record KEY TEXT needs none of replace_file's care: the folder is root's alone, and the part is locked.
save_record() {
  local new=$strake/parts/.$1
  umask 077
  { printf %s "$2" >"$new" && sync -- "$new" && mv -fT -- "$new" "$strake/parts/$1"; } || fail "cannot write $strake/parts/$1"
  umask 022
}

make_folder() {
  local mark
  [ ! -d "$1/" ] || return 0
  make_folder "${1%/*}"
  mark_of folder "$1"
  : >"$mark"
  mkdir -p -- "$1"
}

# take_file PATH keeps what is there, the first time.
take_file() {
  local mark kept=$strake/displaced$1
  [ -L "$1" ] || [ ! -d "$1" ] || fail "cannot write $1: it is a folder"
  make_folder "${1%/*}"
  mark_of file "$1"
  [ ! -e "$mark" ] || return 0
  rm -rf -- "$kept"
  if [ -e "$1" ] || [ -L "$1" ]; then
    mkdir -p -- "${kept%/*}"
    cp -aT -- "$1" "$kept"
  fi
  : >"$mark"
}

# put_file PATH MODE OWNER BASE64
put_file() {
  take_file "$1"
  printf %s "$4" | base64 -d | replace_file "$1" "$2" "$3"
}

# put_link PATH TARGET
put_link() {
  [ -e "$2" ] || fail "cannot link $1 to $2, which the host does not have"
  take_file "$1"
  ln -sfT -- "$2" "$1"
}

# release_file PATH puts back what was there, or else removes the file and the empty folders that were made for it.
release_file() {
  local mark kept=$strake/displaced$1 folder=${1%/*}
  mark_of file "$1"
  [ -e "$mark" ] || return 0
  if [ -e "$kept" ] || [ -L "$kept" ]; then
    make_folder "$folder"
    cp -aT --remove-destination -- "$kept" "$folder/.strake.old"
    move_file "$folder/.strake.old" "$1"
  elif [ -L "$1" ] || [ ! -d "$1" ]; then
    rm -f -- "$1"
  fi
  rm -f -- "$mark" "$kept"
  while mark_of folder "$folder" && [ -e "$mark" ] && rmdir -- "$folder" 2>/dev/null; do
    rm -f -- "$mark"
    folder=${folder%/*}
  done
}

# take_unit UNIT notes whether the host was using a unit before any part named it.
take_unit() {
  local mark
  mark_of unit "$1"
  [ ! -e "$mark" ] && [ ! -e "$mark.shared" ] || return 0
  if systemctl is-active --quiet -- "$1" || systemctl is-enabled --quiet -- "$1" 2>/dev/null; then mark+=.shared; fi
  : >"$mark"
}

# stop_unit UNIT stops and disables one that was not in use before.
stop_unit() {
  local mark
  mark_of unit "$1"
  [ -e "$mark" ] || return 0
  if systemctl cat -- "$1" &>/dev/null; then systemctl disable --quiet --no-reload -- "$1"; fi
  systemctl stop -- "$1" 2>/dev/null || ! systemctl is-active --quiet -- "$1" || unit_failed stop "$1"
  systemctl reset-failed -- "$1" 2>/dev/null || true
}

# release_unit UNIT has one that was in use before read its old files again.
release_unit() {
  local mark
  mark_of unit "$1"
  if [ -e "$mark.shared" ]; then systemctl try-restart -- "$1" || true; fi
  rm -f -- "$mark" "$mark.shared"
}

unit_failed() {
  journalctl --no-pager --quiet --output=cat --lines=8 --unit="$2" >&2 || true
  fail "$2 does not $1"
}

# start_unit VERB UNIT
start_unit() {
  # Earlier failures count towards systemd's limit on starts.
  systemctl reset-failed -- "$2" 2>/dev/null || true
  systemctl "$1" -- "$2" || unit_failed start "$2"
  # systemctl reports success for a simple service that ends at once.
  case $(systemctl show --property=ActiveState -- "$2") in
  *ActiveState=failed* | *ActiveState=activating*) unit_failed start "$2" ;;
  esac
}

# run_script WHAT SCRIPT gives the script none of the connection's streams, which a daemon that it starts would hold.
run_script() {
  local log status
  log=$(mktemp /run/strake/script.XXXXXX)
  set +e
  (set -e && eval "$2") </dev/null >/dev/null 2>"$log" 8>&-
  status=$?
  set -e
  [ $status = 0 ] || tail -n 20 "$log" >&2
  rm -f "$log"
  [ $status = 0 ] || fail "$1 failed with status $status"
}

# await_check SCRIPT: a unit that has just started may need a moment to pass its check.
await_check() {
  local end=$((SECONDS + 10))
  while [ $SECONDS -lt $end ]; do
    if bash -euo pipefail <(printf %s "$1") </dev/null &>/dev/null; then return; fi
    sleep 0.25
  done
  run_script "the check" "$1"
}
