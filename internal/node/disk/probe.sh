# shellcheck shell=bash disable=SC2154
# Reads a disk and changes nothing. Each failure is passed up by hand, since errexit is off in a condition.

mib=1048576

# number PATH prints the major:minor of a block device. A mount's source may be a node that this /dev lacks.
number() {
  if [ -b "$1" ]; then
    local hex
    hex=$(stat -L -c '%t:%T' -- "$1") || return
    echo "$((16#${hex%:*})):$((16#${hex#*:}))"
  elif [[ $1 = /dev/* && -e /sys/class/block/${1##*/}/dev ]]; then
    cat "/sys/class/block/${1##*/}/dev"
  fi
}

# select_disk PATH follows the path once, so that all that comes after is about one device.
select_disk() {
  disk=$(realpath -e -- "$1") || return
  [ -b "$disk" ] || { echo "it is not a block device" >&2; return 1; }
  sys=/sys/dev/block/$(number "$disk") || return
  size=$(blockdev --getsize64 "$disk")
}

# bytes DEVICE OFFSET COUNT
bytes() { dd if="$1" bs=1M skip="$2" count="$3" iflag=skip_bytes,count_bytes status=none; }

# integer OFFSET WIDTH ENDIAN
integer() { bytes "$disk" "$1" "$2" | od -An -v -t "u$2" --endian="$3"; }

# tail_of SIZE is where the last whole MiB of a volume starts. A new file system ends there, and the mark follows.
tail_of() { echo $(($1 < mib ? 0 : ($1 / mib - 1) * mib)); }

# signature OFFSET SIZE prints blkid's findings as KEY=VALUE. Its status 2 means nothing found only if it is silent.
signature() {
  local found status=0
  found=$(blkid -p --no-part-details -o export -s TYPE -s UUID -s PTTYPE -s PTUUID -O "$1" -S "$2" "$disk" 2>&1) || status=$?
  case $status:$found in
    0:* | 2:) echo "$found" ;;
    8:*) echo TYPE=mixed ;;
    *) echo "blkid ended with status $status: $found" >&2; return 1 ;;
  esac
}

# contents NUMBER OFFSET SIZE describes the whole disk (0) or a partition, which needs no node of its own for this.
contents() {
  local tail sum mark unfinished
  found=$(signature "$2" "$3") || return
  tail=$(tail_of "$3")
  mark=$(bytes "$disk" $(($2 + tail)) 64 | tr -cd 'a-z0-9-') || return
  printf 'range %s\n%s\n' "$1" "${found//=/ }"
  if [[ $mark = strake-unfinished-* ]]; then echo "mark ${mark#strake-unfinished-}"; fi
  case $found in
    *TYPE=xfs*)
      unfinished=$(integer $(($2 + 126)) 1 big) || return
      if ((unfinished)); then echo unfinished; fi
      ;;
    *TYPE=*) ;;
    *)
      sum=$({ bytes "$disk" "$2" $mib && bytes "$disk" $(($2 + tail)) $(($3 - tail)); } | tr -d '\0' | sha256sum) || return
      if [ "$sum" = "$(sha256sum </dev/null)" ]; then
        echo zeros
      elif [ "$1" = 0 ]; then
        echo "checksum ${sum:0:12}"
      fi
      ;;
  esac
}

# identify prints what decides whether the disk may be written. Ordinary use of the disk does not change it.
identify() {
  local file serial='' sector entries n start sectors rest found
  for file in wwid device/wwid serial device/serial dm/uuid loop/backing_file dev; do
    if serial=$(cat "$sys/$file" 2>/dev/null) && [ -n "$serial" ]; then break; fi
  done
  sector=$(blockdev --getss "$disk") || return
  echo "device $(<"$sys/dev") $size $sector"
  echo "serial ${serial//[^[:graph:]]/_}"
  if [ -e "$sys/partition" ] || [ -e "$sys/dm" ]; then echo indivisible; fi
  for file in "$sys"/*/partition; do
    [ -e "$file" ] || continue
    file=${file%/*}
    echo "kernel $(<"$file/partition") $(<"$file/start") $(<"$file/size") $(<"$file/dev")"
  done
  contents 0 0 "$size" || return
  [[ $found = *PTTYPE=gpt* ]] || return 0
  # What is written through a partition does not reach the whole disk's cache.
  dd if="$disk" iflag=nocache count=0 status=none || return
  entries=$(partx --raw --noheadings -o NR,START,SECTORS,UUID,TYPE - "$disk") || return
  while read -r n start sectors rest; do
    [ -n "$n" ] || continue
    echo "entry $n $start $sectors $rest"
    contents "$n" $((start * 512)) $((sectors * 512)) || return
  done <<<"$entries"
}

# mounts prints each mount as its device's number, or -, and its escaped target. btrfs has a number of its own.
mounts() {
  local table device source target
  table=$(findmnt --raw --noheadings --nofsroot -o MAJ:MIN,TARGET,SOURCE) || return
  while read -r device target source; do
    # A guard's cover is empty, and is there to be mounted over.
    [ "$source" != "$cover_source" ] || continue
    if [[ $device = 0:* ]]; then
      device=-
      if [[ $source = /dev/* ]]; then device=$(number "$source"); fi
    fi
    echo "${device:--} $target"
  done <<<"$table"
}

# swaps prints each active swap device as its number and its node.
swaps() {
  local table node
  table=$(swapon --show=NAME --noheadings --raw) || return
  while read -r node; do
    if [[ $node = /dev/* ]]; then echo "$(number "$node") $node"; fi
  done <<<"$table"
}

# extent OFFSET TARGET prints the bytes that a file system spans, from its superblock.
extent() {
  local found unit count high=0
  found=$(signature "$1" $((size - $1))) || return
  case $found in
    *TYPE=ext4*)
      unit=$(integer $(($1 + 1048)) 4 little) && count=$(integer $(($1 + 1028)) 4 little) &&
        high=$(integer $(($1 + 1360)) 4 little) && unit=$((1024 << unit))
      ;;
    *TYPE=xfs*)
      # While it is mounted, the superblock on the disk lags behind.
      if [ -n "$2" ] && [[ $(xfs_growfs -n "$2" 2>/dev/null) =~ data\ +=\ +bsize=([0-9]+)\ +blocks=([0-9]+) ]]; then
        unit=${BASH_REMATCH[1]} count=${BASH_REMATCH[2]}
      else
        unit=$(integer $(($1 + 4)) 4 big) && count=$(integer $(($1 + 8)) 8 big)
      fi
      ;;
    *TYPE=btrfs*) unit=1 && count=$(integer $(($1 + 65745)) 8 little) ;;
    *TYPE=swap*) unit=$(getconf PAGESIZE) && count=$(integer $(($1 + 1028)) 4 little) ;;
    *) unit=0 count=0 ;;
  esac || return
  echo $((((high << 32) + count) * unit))
}

# uses IDENTITY MOUNTS prints who uses the disk and its partitions, and how much of each its file system spans.
uses() {
  local dir n holder device target key start rest spans active
  local -A first=()
  active=$(swaps) || return
  for dir in "$sys" "$sys"/*/partition; do
    [ -e "$dir" ] || continue
    n=0
    if [ "$dir" != "$sys" ]; then n=$(<"$dir") dir=${dir%/*}; fi
    for holder in "$dir"/holders/*; do
      if [ -e "$holder" ]; then echo "use $n held by ${holder##*/}"; fi
    done
    key=$(<"$dir/dev")
    if [[ $'\n'$active = *$'\n'"$key "* ]]; then echo "use $n active as swap"; fi
    while read -r device target; do
      if [ "$device" = "$key" ] && [ -z "${first[$n]-}" ]; then
        printf -v "first[$n]" %b "$target"
        echo "use $n mounted on $target"
      fi
    done <<<"$2"
  done
  while read -r key n start rest; do
    case $key in
      device) n=0 start=0 ;;
      entry) ;;
      *) continue ;;
    esac
    spans=$(extent $((start * 512)) "${first[$n]-}") || return
    echo "spans $n $spans"
  done <<<"$1"
}

# point PATH MOUNTS prints what is at a mount point: "device NUMBER", "hides mount", "hides files", "file" or "free".
point() {
  local path device target top='' below='' file
  path=$(realpath -m -- "$1") || return
  while read -r device target; do
    printf -v target %b "$target"
    if [ "$target" = "$path" ]; then top=$device; fi
    if [[ $target = "$path"/* ]]; then below=1; fi
  done <<<"$2"
  if [ -n "$top" ]; then
    echo "device $top"
  elif [ -n "$below" ]; then
    echo "hides mount"
  elif [ -d "$path" ]; then
    file=$(find "$path" -mindepth 1 ! -type d -print -quit) || return
    if [ -n "$file" ]; then echo "hides files"; else echo free; fi
  elif [ -e "$path" ]; then
    echo file
  else
    echo free
  fi
}

# listed PATH succeeds if a line of /etc/fstab that is not Strake's mounts something there.
listed() {
  local target options
  while read -r target options; do
    printf -v target %b "$target"
    if [[ ${target%/} = "$1" && ,$options, != *,x-strake.disk,* ]]; then return 0; fi
  done < <(findmnt --fstab --raw --noheadings -o TARGET,OPTIONS 2>/dev/null)
  return 1
}

# survey PATH MOUNT... prints all that is known of one disk and its mount points.
survey() {
  local path=$1 identity table state
  shift
  size=0
  if [ -e "$path" ]; then select_disk "$path" || return; fi
  table=$(mounts) || return
  if ((size > 0)); then
    identity=$(identify) || return
    printf '%s\nidentified\n' "$identity"
    uses "$identity" "$table" || return
    # CAP_SYS_RESOURCE, without which the kernel does not grow a mounted ext4.
    if ((16#$(awk '$1 == "CapEff:" { print $2 }' /proc/self/status) >> 24 & 1)); then echo online; fi
  fi
  for path; do
    state=$(point "$path" "$table") || return
    echo "point $state"
    if guarded "$path"; then echo "guard $path"; fi
    if listed "$path"; then echo "taken $path"; fi
  done
}

# probe NAME PATH MOUNT... reports a failure in its output, so that the host's other facts still arrive.
probe() {
  local complaint
  echo "disk $1"
  shift
  if { complaint=$(survey "$@" 2>&1 >&3); } 3>&1; then echo probed; else echo "failed ${complaint//$'\n'/ }"; fi
}
