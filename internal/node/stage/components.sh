# shellcheck shell=bash
# Stages the runtime's programs. It follows survey.sh and receive.sh.
# shellcheck disable=SC2154

# seal FOLDER records that its programs are as they should be.
seal() {
  chmod 755 -- "$1"/*
  sync -- "$1"/*
  stat -c "%n $stamp_format" -- "$1"/* >"$1/.stamps"
}

# sound NAME... prints the components that are whole. Only one whose files look changed is hashed.
sound() {
  local name dir
  install -d -m 755 "${runtimes%/*}" "$runtimes"
  rm -rf -- "$runtimes"/.partial-*
  for name in "$@"; do
    dir=$runtimes/$name
    [ -s "$dir/.stamps" ] || continue
    if [ "$(stat -c "%n $stamp_format" -- "$dir"/* 2>/dev/null)" != "$(<"$dir/.stamps")" ]; then
      (cd "$dir" && sha256sum --check --status .sums 2>/dev/null) || continue
      seal "$dir"
    fi
    echo "$name"
  done
}

# unpack NAME SHA256 COMMAND... installs a component from its release file. What runs from the old files goes on running.
unpack() {
  local dir=$runtimes/$1
  capture "$runtimes" "$@"
  scratch=$(mktemp -d "$runtimes/.partial-XXXXXX")
  case $1 in
  containerd-*) tar -xzf "$partial" -C "$scratch" --no-same-owner --strip-components=1 bin/{containerd,containerd-shim-runc-v2,ctr} ;;
  cni-plugins-*) tar -xzf "$partial" -C "$scratch" --no-same-owner --exclude=LICENSE --exclude=README.md ;;
  runc-*) ln -- "$partial" "$scratch/runc" ;;
  esac
  chmod 755 -- "$scratch"/*
  install -d -m 755 "$dir"
  rm -f -- "$dir/.stamps" "$partial"
  (cd "$scratch" && sha256sum -- *) >"$dir/.sums"
  mv -f -t "$dir" -- "$scratch"/*
  rm -rf -- "$scratch"
  seal "$dir"
}

# prune_component PART VERSION VERSION_IN_USE
prune_component() { prune "$runtimes/$1-$2" "$runtimes/$1-$3" "$runtimes/$1"-*; }
