# shellcheck shell=bash
# Takes strake-node from stdin, and then prints a line. Only then does the request follow, since head may read ahead.
# SIZE is that of the compressed program.

fail() {
  echo "$*" >&2
  exit 1
}

# install_program PATH SIZE leaves no other version. A unit that runs one goes on with it until it is restarted.
install_program() {
  local dir=${1%/*}
  mkdir -p "$dir" || fail "cannot install strake-node in $dir"
  exec 3<"$dir"
  flock 3
  if ! { head -c "$2" | gzip -d >"$dir/.new" && chmod 755 "$dir/.new" && sync "$dir/.new"; }; then
    rm -f "$dir/.new"
    fail "cannot install strake-node in $dir: check that its disk has room"
  fi
  [ -x "$dir/.new" ] || { rm "$dir/.new" && fail "cannot run strake-node from $dir: mount that without noexec"; }
  ln -sfT "${1##*/}" "$dir/.link"
  mv -fT "$dir/.new" "$1"
  mv -fT "$dir/.link" "$dir/strake-node"
  find "$dir" -type f ! -path "$1" -delete
  exec 3<&-
  echo received
  exec "$1" call
}

# run_once SIZE runs it from a file that has lost its name before it is written, so that nothing can be left behind.
run_once() {
  local dir file places=(/dev/shm /run /tmp /var/tmp /opt)
  for dir in "${places[@]}"; do
    file=$(mktemp -p "$dir" .strake.XXXXXX 2>/dev/null) || continue
    chmod 700 "$file"
    # shellcheck disable=SC2094
    exec 3>"$file" 4<"$file"
    rm "$file"
    # On a noexec mount no file is executable. The program is about three times as large as what is sent.
    if [ ! -x /proc/self/fd/4 ] || (($(stat -f -c '%a*%S' "$dir") < 4 * $1)); then continue; fi
    head -c "$1" | gzip -d >&3 || fail "cannot unpack strake-node in $dir"
    echo received
    exec /proc/self/fd/4 call 3>&-
  done
  fail "cannot run strake-node: each of ${places[*]} is full, read-only or mounted noexec"
}
