# shellcheck shell=bash
# Keeps a flat apt repository that holds only the files which apt has asked for. It follows receive.sh, and the caller
# sets repository, the index's checksum, and apt's options.
# shellcheck disable=SC2154

install -d -m 755 "${repository%/*}" "$repository" "$repository/lists" "$repository/lists/partial" "$repository/none"
# Several parts of one host may install packages at once.
exec 9<"$repository"
flock 9
rm -f -- "$repository"/.partial-*

indexed() { [ "$(cat "$repository/indexed" 2>/dev/null)" = "$index" ]; }

# accept FILE SHA256 SIZE
accept() {
  capture "$repository" "$1" "$2" take "$3"
  chmod 644 "$partial"
  mv -fT -- "$partial" "$repository/$1"
}

# reindex SIZE
reindex() {
  local deb
  if indexed; then return; fi
  rm -f -- "$repository/indexed"
  accept Packages "$index" "$1"
  for deb in "$repository"/*.deb; do
    grep -qxF "Filename: ./${deb##*/}" "$repository/Packages" || rm -f -- "$deb"
  done
  # The files were checked against the archive on their way here.
  echo "deb [trusted=yes] file:$repository ./" >"$repository/sources.list"
  find "$repository/lists" ! -type d -delete
  apt-get -qq "${options[@]}" -o APT::Update::Error-Mode=any update >&2
  echo "$index" >"$repository/indexed"
}

uris() { apt-get -q --yes --print-uris "${options[@]}" "$@" 2>&1; }

# needed PACKAGE... prints apt's plan. While an install is under way, or after one was cut off, apt will not plan another.
# Then the answer is what mends that one, and all that the packages could need.
needed() {
  local plan status=0
  plan=$(uris install -- "$@") || status=$?
  if [ $status != 0 ] && [[ $plan == *--fix-broken* ]]; then
    uris --fix-broken install || true
    uris -o Dir::State::status=/dev/null install -- "$@"
  else
    echo "$plan"
    return $status
  fi
}

# lacking PACKAGE... prints the checksums of the files that apt needs and the repository does not have yet.
lacking() {
  local plan uri
  if ! plan=$(needed "$@"); then
    tail -n 8 <<<"$plan" >&2
    fail "the archive in bundle.path cannot supply $*: make it again from this file with \`strake bundle create -o FILE\`"
  fi
  while read -r uri _; do
    if [[ $uri =~ ^\'file:.*/([0-9a-f]{64})\.deb\'$ ]] && [ ! -e "$repository/${BASH_REMATCH[1]}.deb" ]; then
      echo "${BASH_REMATCH[1]}"
    fi
  done <<<"$plan"
}
