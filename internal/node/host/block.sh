# shellcheck shell=bash

# set_block FILE MODE BLOCK makes BLOCK, with its two marks, the head of FILE, and keeps every other line. An empty one
# removes it. MODE is for a new file.
set_block() {
  local file new
  [ -e "$1" ] || [ -n "$3" ] || return 0
  file=$(readlink -f -- "$1")
  [ -e "$file" ] || install -m "$2" /dev/null "$file"
  [ -f "$file" ] || { echo "$1 is not a regular file" >&2 && return 1; }
  new=$(mktemp -- "${file%/*}/.strake.XXXXXX")
  # Lines after a mark that has lost its partner may be anyone's, so they stay.
  if ! { printf %s "$3" && awk '
    $0 == "# BEGIN strake" { printf "%s", held; held = ""; inside = 1; next }
    $0 == "# END strake" { held = ""; inside = 0; next }
    inside { held = held $0 "\n"; next }
    { print }
    END { printf "%s", held }' <"$file"; } >"$new"; then
    rm -f -- "$new"
    echo "cannot write $1" >&2
    return 1
  fi
  chmod --reference="$file" -- "$new"
  sync -- "$new"
  if mountpoint -q -- "$file"; then cat -- "$new" >"$file" && rm -- "$new"; else mv -fT -- "$new" "$file"; fi
}

# has_block FILE BLOCK
has_block() {
  local text=
  if [ -f "$1" ]; then IFS= read -r -d '' text <"$1" || true; fi
  [[ $text == *"$2"* ]] || { echo "Strake's lines in $1 were changed" && return 1; }
}
