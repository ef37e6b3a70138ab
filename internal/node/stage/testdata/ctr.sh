# shellcheck shell=bash
# A stand-in for ctr. Like containerd, it files blobs by the checksum that it finds, and names an image before it knows
# that the image is whole. It is ctr 2 if /run/ctr2 exists, and else 1.6.
set -euo pipefail
store=/var/lib/containerd
mkdir -p $store/{blobs,images,pinned}
if [ "$*" = '-n k8s.io content ls -q' ]; then
  exec find $store/blobs -type f -printf 'sha256:%f\n'
fi
while [ "$1" != images ]; do
  [ "$1" != -n ] || namespace=$2
  shift 2
done
verb=$2
shift 2
if [ "${1-}" = --help ]; then
  [ ! -e /run/ctr2 ] || echo '   --local  run locally rather than through transfer API'
  exit
fi
[ "$namespace" = k8s.io ]
[ -S /run/containerd/containerd.sock ] || { echo 'ctr: failed to dial' >&2 && exit 1; }
if [ -e /run/ctr2 ] && [[ $verb =~ import|pull|tag ]]; then
  [ "$1" = --local ]
  shift
fi

whole() {
  local manifest blob
  manifest=$store/blobs/$(<"$1")
  [ -e "$manifest" ] || return
  while read -r blob; do [ -e "$store/blobs/$blob" ] || return; done < <(grep -oE '[0-9a-f]{64}' "$manifest")
}

shopt -s nullglob
case "$verb $1" in
'ls -q' | 'check -q')
  for image in "$store"/images/*; do
    name=${image##*/}
    if [ "$verb" = ls ] || whole "$image"; then echo "${name//+//}"; fi
  done
  ;;
'import -')
  ingest=$(mktemp -d -p $store)
  trap 'rm -r "$ingest"' EXIT
  tar -xmC "$ingest"
  grep -q '"1.0.0"' "$ingest/oci-layout"
  [ -e "$ingest/index.json" ]
  find "$ingest" -path '*/blobs/sha256/*' -exec sha256sum {} + | while read -r sum file; do mv "$file" "$store/blobs/$sum"; done
  grep -oP '"digest":"sha256:\K\w+|"io.containerd.image.name":"\K[^"]+' "$ingest/index.json" |
    while read -r sum && read -r name; do echo "$sum" >"$store/images/${name//\//+}"; done
  ;;
'pull --hosts-dir')
  cat "$2"/*/hosts.toml </dev/null >/run/pull-hosts
  [ "$3" != --plain-http ] || shift
  [ ! -e /run/registry-down ] || { echo "ctr: failed to resolve $3" >&2 && exit 1; }
  echo "${HTTPS_PROXY-} ${NO_PROXY-}" >/run/pull-proxy
  : >$store/blobs/pulled
  echo pulled >"$store/images/${3//\//+}"
  ;;
'tag --force') cp "$store/images/${2//\//+}" "$store/images/${3//\//+}" ;;
label*)
  [ -e "$store/images/${1//\//+}" ]
  case $2 in
  io.cri-containerd.pinned=pinned) : >"$store/pinned/${1//\//+}" ;;
  io.cri-containerd.pinned=) rm "$store/pinned/${1//\//+}" ;;
  *) exit 1 ;;
  esac
  ;;
rm*) for name in "$@"; do rm -f "$store"/{images,pinned}/"${name//\//+}"; done ;;
*) echo "ctr: no such use: $verb $*" >&2 && exit 1 ;;
esac
