# shellcheck shell=bash
# Takes strake-node from stdin, and then prints a line. Only then does the request follow, since head may read ahead.
# SIZE is that of the compressed program.

fail() {
  echo "$*" >&2
  exit 1
}

# install_program PATH SIZE leaves no other version. A unit that runs one goes on with it until it is restarted.
# It takes no lock, which an upload whose connection has died silently would keep from the next apply.
install_program() {
  local dir=${1%/*}
  { mkdir -p "$dir" && new=$(mktemp "$dir/.new.XXXXXX"); } || fail "cannot install strake-node in $dir"
  trap 'rm -f "$new" "$new.link"' EXIT
  { head -c "$2" | gzip -d >"$new" && chmod 755 "$new" && sync "$new"; } ||
    fail "cannot install strake-node in $dir: check that its disk has room"
  [ -x "$new" ] || fail "cannot run strake-node from $dir: mount that without noexec"
  ln -s "${1##*/}" "$new.link"
  mv -fT "$new" "$1"
  mv -fT "$new.link" "$dir/strake-node"
  # Other calls may be uploading beside this one, and removing the same files.
  find "$dir" -type f ! -path "$1" \( ! -name '.new.*' -o -mmin +60 \) -delete 2>/dev/null || true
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
    # The kernel runs no file that is open for writing. Closed on the line that runs it, bash would keep a copy open.
    exec 3>&-
    echo received
    # shellcheck disable=SC2093
    exec /proc/self/fd/4 call
  done
  fail "cannot run strake-node: each of ${places[*]} is full, read-only or mounted noexec"
}
