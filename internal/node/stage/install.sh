# shellcheck shell=bash
# Stages one version. It follows survey.sh and receive.sh, and the caller sets version and source.
# shellcheck disable=SC2154

dir=$versions/$version
pin=io.cri-containerd.pinned

images() { ctr -n k8s.io images "$@"; }

# ctr 2 hands work to the daemon, which sees neither our proxy nor all our options. ctr 1.6 has no flag to prevent that.
images_here() {
  local verb=$1
  shift
  if [[ $(ctr images "$verb" --help) == *--local* ]]; then set -- --local "$@"; fi
  images "$verb" "$@" >/dev/null
}

# ready lists the images that are complete. containerd files each blob under the checksum that it finds,
# so an image with an altered blob is not complete. One odd image of someone else's fails the command, not the list.
ready() { images check -q || images ls -q >/dev/null; }

# record NAME SHA256 FILE
record() { echo "$source $2 $(stamp "$3")" >"$dir/.$1"; }

# begin NAME... prints those of the binaries that are sound, and the images that are.
begin() {
  local name from sum recorded
  install -d -m 755 "${versions%/*}" "$versions" "$dir"
  rm -f -- "$dir/.staged" "$dir"/.partial-*
  for name in "$@"; do
    if [ -f "$dir/$name" ] && [ -e "$dir/.$name" ] && read -r from sum recorded <"$dir/.$name" && [ "$from" = "$source" ]; then
      if [ "$(stamp "$dir/$name")" != "$recorded" ]; then
        [ "$(sha256sum <"$dir/$name")" = "$sum  -" ] || continue
        chmod 755 "$dir/$name"
        record "$name" "$sum" "$dir/$name"
      fi
      echo "$name"
    fi
  done
  ready
}

# place NAME SHA256 COMMAND... installs a binary. A program that runs from the old file goes on running.
place() {
  capture "$dir" "$@"
  chmod 755 "$partial"
  record "$1" "$2" "$partial"
  mv -fT -- "$partial" "$dir/$1"
}

# keep_whole REF... removes those that are not whole, which the kubelet would take for present, and then fails.
keep_whole() {
  local whole ref broken=()
  whole=$(ready)
  for ref in "$@"; do
    grep -qxF -- "$ref" <<<"$whole" || broken+=("$ref")
  done
  [ ${#broken[@]} -gt 0 ] || return 0
  images rm --sync "${broken[@]}" >/dev/null 2>&1 || true
  fail "containerd does not have all of ${broken[*]}"
}

# load REF... imports the archive on stdin. ctr says why if it cannot, and keep_whole says what is missing.
load() {
  images_here import - || true
  keep_whole "$@"
}

hosts=/etc/containerd/certs.d pull_options=()

# log_in HOST HOSTS_TOML gives ctr a login for the rest of this script. As an argument, any user could read it.
log_in() {
  scratch=$(mktemp -d /run/strake-hosts.XXXXXX)
  hosts=$scratch
  mkdir "$hosts/$1"
  printf '%s\n' "$2" >"$hosts/$1/hosts.toml"
}

# pull FROM REF
pull() {
  if images_here pull --hosts-dir "$hosts" "${pull_options[@]}" "$1" && [ "$1" != "$2" ]; then
    images_here tag --force "$1" "$2"
    images rm "$1" >/dev/null
  fi
  keep_whole "$2"
}

pinned() { cat "$versions"/*/.images 2>/dev/null || true; }

# finish REF... pins the images, which may not be pullable, and leaves those of pruned versions to the kubelet.
finish() {
  local ref before after linked
  before=$(pinned)
  for ref in "$@"; do images label "$ref" "$pin=pinned" >/dev/null; done
  printf '%s\n' "$@" >"$dir/.images"
  linked=$(readlink -f /usr/local/bin/kubelet) || true
  prune "$dir" "${linked%/*}" "$versions"/*
  after=$(pinned)
  for ref in $before; do
    grep -qxF -- "$ref" <<<"$after" || images label "$ref" "$pin=" >/dev/null 2>&1 || true
  done
  : >"$dir/.staged"
}
