# shellcheck shell=bash
# Reads what is staged. A version's folder holds its binaries; beside each, .NAME records its source, checksum and stamp;
# .images lists the images that were pinned for it; and .staged says that the last staging ran to its end.
# A folder of the runtime holds one component's programs, with their checksums in .sums and their stamps in .stamps.

versions=/opt/strake/kubernetes runtimes=/opt/strake/runtime

# stamp changes whenever a file does, and costs no reading.
stamp_format=%s,%.9Y,%a
stamp() { stat -c $stamp_format -- "$1" 2>/dev/null; }

survey_runtime() {
  local dir stamps
  if [ -e /var/lib/strake/runtime ]; then
    echo "runtime $(</var/lib/strake/runtime)"
  elif [ -e /var/lib/dpkg/status ]; then
    # A removed package keeps its entry for as long as its configuration is there.
    sed -nE '/^Package: containerd(\.io)?$/,/^$/!d; /^Status: .* config-files$/,/^$/d; s/^Version: ([0-9]+:)?([0-9.]*[0-9]).*/packaged \2/p' /var/lib/dpkg/status
  fi
  [ -d $runtimes ] || return 0
  stamps=$(stat -c "%n $stamp_format" -- "$runtimes"/*/* 2>/dev/null || true)$'\n'
  for dir in "$runtimes"/*; do
    if [ -s "$dir/.stamps" ] && [[ $stamps == *"$(<"$dir/.stamps")"$'\n'* ]]; then echo "component ${dir##*/}"; fi
  done
}

survey() {
  local dir name source recorded images stamps
  for dir in "$versions"/*; do
    [ ! -e "$dir/.staged" ] || echo "staged ${dir##*/}"
    stamps=$'\n'$(stat -c "%n $stamp_format" -- "${@/#/$dir/}" 2>/dev/null || true)$'\n'
    for name in "$@"; do
      if [ -e "$dir/.$name" ] && read -r source _ recorded <"$dir/.$name" && [[ $stamps == *$'\n'"$dir/$name $recorded"$'\n'* ]]; then
        echo "binary ${dir##*/} $source $name"
      fi
    done
  done
  survey_runtime
  # With no socket, ctr would wait for one.
  if [ -S /run/containerd/containerd.sock ] &&
    images=$(ctr --connect-timeout 5s --timeout 20s -n k8s.io images ls -q 2>/dev/null); then
    echo containerd
    for name in $images; do echo "image $name"; done
  fi
}
