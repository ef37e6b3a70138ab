# shellcheck shell=bash
# Puts files in place whole and checked, or not at all.

partial=
trap '[ -z "$partial" ] || rm -f -- "$partial"' EXIT

fail() {
  echo "$*" >&2
  exit 1
}

# take SIZE copies exactly that much of stdin, and leaves the rest for the next file.
take() { dd bs=1M count="$1" iflag=fullblock,count_bytes status=none; }

# capture FOLDER NAME SHA256 COMMAND... leaves the command's output in $partial, if it has that checksum.
capture() {
  local folder=$1 name=$2 want=$3 got
  shift 3
  partial=$(mktemp "$folder/.partial-XXXXXX")
  got=$("$@" | tee -- "$partial" | sha256sum) || fail "could not put $name in $folder"
  got=${got%% *}
  [ "$got" = "$want" ] ||
    fail "$name has a wrong checksum: the SHA-256 of its $(stat -c %s -- "$partial") bytes is $got and should be $want"
}
