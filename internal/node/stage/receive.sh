# shellcheck shell=bash
# Puts files in place whole and checked, or not at all, and removes old ones.

partial='' scratch=''
trap 'rm -rf -- ${partial:+"$partial"} ${scratch:+"$scratch"}' EXIT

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

# get URL CURL_CONFIG
get() {
  curl --config - --fail --silent --show-error --location --connect-timeout 30 --speed-limit 1 --speed-time 120 \
    --url "$1" <<<"$2"
}

# download PLACE NAME URL CHECKSUM_URL CURL_CONFIG calls PLACE NAME SHA256 COMMAND.... The checksum stands alone in its
# file, or on the line that names the download.
download() {
  local sums sum file
  sums=$(get "$4" "$5") || fail "could not download $4"
  while read -r sum file; do
    file=${file#\*}
    if [[ $sum =~ ^[0-9a-f]{64}$ && (-z $file || ${file##*/} == "${3##*/}") ]]; then
      "$1" "$2" "$sum" get "$3" "$5"
      return
    fi
  done <<<"${sums//$'\r'/}"
  fail "$4 holds no SHA-256 checksum of ${3##*/}"
}

# prune WANTED IN_USE FOLDER... removes the folders of old versions. It keeps those two, and the highest but the wanted one.
prune() {
  local wanted=$1 used=$2 other previous=''
  shift 2
  while read -r other; do
    if [ "$other" = "$wanted" ]; then
      continue
    elif [ -z "$previous" ]; then
      previous=$other
    elif [ ! "$other" -ef "$used" ]; then
      rm -rf -- "$other"
    fi
  done < <(printf '%s\n' "$@" | sort -rV)
}
