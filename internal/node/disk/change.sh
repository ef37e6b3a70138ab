# shellcheck shell=bash disable=SC2154
# The steps that change a disk. They follow lines.sh, guard.sh and probe.sh, whose variables they use.

fail() { echo "$*" >&2; exit 1; }

# lock waits for other disks, which share fstab, and for a script that outlived its connection.
lock() {
  mkdir -p "${mounted%/*}"
  exec 9>"$mounted.lock"
  flock 9
}

need() { command -v "$1" >/dev/null || fail "$1 is not installed, so nothing was changed"; }

# settle waits for udev, which reads the partition table again whenever the disk was open for writing.
settle() { if [ -S /run/udev/control ]; then udevadm settle --timeout=60 || true; fi; }

# expect PATH IDENTITY
expect() {
  select_disk "$1"
  [ "$(identify)" = "$2" ] || fail "$1 changed a moment ago, so nothing was written to it: plan again"
}

# partition NUMBER prints the partition's folder in /sys.
partition() {
  local file
  for file in "$sys"/*/partition; do
    if [ -e "$file" ] && [ "$(<"$file")" = "$1" ]; then
      echo "${file%/*}"
      return
    fi
  done
  fail "the kernel does not know partition $1 of $disk"
}

# select_volume NUMBER sets node to the whole disk (0) or a partition. With no udev, it makes the partition's node.
select_volume() {
  local dir device
  settle
  node=$disk
  [ "$1" != 0 ] || return 0
  dir=$(partition "$1")
  node=/dev/${dir##*/} device=$(<"$dir/dev")
  if [ ! -b "$node" ] || [ "$(number "$node")" != "$device" ]; then
    rm -f "$node"
    mknod -m 600 "$node" b "${device%:*}" "${device#*:}"
  fi
}

# unused opens node exclusively, which also fails for a mount in another namespace.
unused() { wipefs --no-act --all "$node" >/dev/null; }

# idle NUMBER
idle() {
  select_volume "$1"
  unused || fail "$node is in use, so nothing was written to it: stop what uses it"
}

uuid_of() { blkid -p -o value -s UUID "$1" 2>/dev/null || true; }

# unmount UUID TARGET leaves alone what someone else mounted there. A device that cannot be read was detached.
unmount() {
  local source uuid
  source=$(findmnt --noheadings --list --nofsroot -o SOURCE --mountpoint "$2" | grep -vx "$cover_source" | tail -n 1) || return 0
  [[ $source = /dev/* ]] || return 0
  uuid=$(uuid_of "$source")
  if [ "${uuid:-$1}" = "$1" ]; then umount -- "$2" || fail "cannot unmount $2: stop what uses it"; fi
}

# deactivate UUID
deactivate() {
  local active device source
  active=$(swaps)
  while read -r device source; do
    if [ -n "$source" ] && [ "$(uuid_of "$source")" = "$1" ]; then swapoff "$source"; fi
  done <<<"$active"
}

# zero DEVICE OFFSET COUNT
zero() { dd if=/dev/zero of="$1" bs=1M seek="$2" count="$3" oflag=seek_bytes iflag=count_bytes conv=notrunc,fsync status=none; }

# mark DEVICE OFFSET UUID says that what precedes it is Strake's unfinished work. No mkfs writes there.
mark() { dd of="$1" bs=4096 seek="$2" oflag=seek_bytes iflag=fullblock conv=sync,notrunc,fsync status=none <<<"strake-unfinished-$3"; }

# unmark NUMBER
unmark() {
  select_volume "$1"
  zero "$node" "$(tail_of "$(blockdev --getsize64 "$node")")" 4096
}

# claim NUMBER UUID marks a volume and then takes its signatures off. It sets room to the bytes before the mark.
claim() {
  select_volume "$1"
  room=$(tail_of "$(blockdev --getsize64 "$node")")
  mark "$node" "$room" "$2"
  wipefs --all --force --quiet "$node"
  settle
}

# vacant OFFSET SIZE guards against a partition that lost its entry and still has its data.
vacant() {
  local found
  found=$(signature "$1" "$2")
  [ -z "$found" ] || fail "the free space at byte $1 of $disk holds data (${found//$'\n'/ }): restore its partition, or set wipe: true"
}

# prepare OFFSET SIZE makes free space blank before a partition covers it.
prepare() {
  local count=$(($2 < mib ? $2 : mib))
  zero "$disk" "$1" "$count"
  zero "$disk" $(($1 + $2 - count)) "$count"
}

# reserve OFFSET SIZE UUID marks a partition to be, so that it is known for Strake's whatever lay there before.
reserve() { mark "$disk" $(($1 + $2 - mib)) "$3"; }

# table SCRIPT writes all partitions at once. The kernel is told of each apart, which works while others are mounted.
table() {
  sfdisk --quiet --no-reread --no-tell-kernel --wipe never --wipe-partitions never "$disk" <<<"$1"
  settle
}

# forget NUMBER
forget() { settle && partx --delete --nr "$1" - "$disk"; }

# announce NUMBER
announce() { settle && partx --update --nr "$1" - "$disk"; }

# format NUMBER TYPE UUID
format() {
  claim "$1" "$3"
  select_volume "$1"
  # Discarding is off because it would take the mark with it.
  case $2 in
    ext4) mkfs.ext4 -q -F -T default -E nodiscard -U "$3" "$node" $((room / 1024))k ;;
    xfs) mkfs.xfs -q -f -K -m "uuid=$3" -d "size=$room" "$node" ;;
    btrfs) mkfs.btrfs -q -f -K -U "$3" -b "$room" "$node" ;;
    swap) mkswap -L strake -U "$3" "$node" $((room / 1024)) ;;
  esac >/dev/null
  sync "$node"
  unmark "$1"
}

# grow NUMBER TYPE works on a mount of its own, which ends with it, so the volume need not be mounted anywhere.
grow() {
  select_volume "$1"
  mkdir -p "$mounted.grow"
  # shellcheck disable=SC2016
  unshare --mount -- bash -ec '
    mount -t "$1" "$2" "$3"
    case $1 in
      ext4) resize2fs "$2" ;;
      xfs) xfs_growfs -d "$3" ;;
      btrfs) btrfs filesystem resize max "$3" ;;
    esac
    sync -f "$3"' grow "$2" "$node" "$mounted.grow" >/dev/null
}

# grow_unmounted NUMBER UUID [TARGET] grows ext4 where the kernel will not, and mounts it again whatever happens.
grow_unmounted() {
  local said problem=''
  select_volume "$1"
  if [ -n "${3-}" ]; then unmount "$2" "$3"; fi
  # The output is held back: a write to a lost connection would kill these programs half way.
  if ! unused; then
    problem="this machine grows ext4 only unmounted, and $node is in use: stop what uses it"
  elif ! said=$({ e2fsck -f -p "$node" || [ $? = 1 ]; } 2>&1 && resize2fs "$node" 2>&1); then
    fail "$said"
  fi
  if [ -n "${3-}" ]; then attach "$1" ext4 "$3"; fi
  [ -z "$problem" ] || fail "$problem"
}

# attach NUMBER TYPE TARGET guards the mount point, and mounts the volume there unless it is so already.
attach() {
  local state
  select_volume "$1"
  state=$(point "$3" "$(mounts)")
  if [ "$state" = "device $(number "$node")" ]; then
    guard "$3"
    return
  fi
  [ "$state" = free ] || fail "$3 holds files or a mount, which the disk would hide: move them away, or choose another path"
  mkdir -p -- "$3"
  guard "$3"
  mount -t "$2" --source "$node" --target "$3"
}

# activate NUMBER
activate() {
  local active
  select_volume "$1"
  active=$(swaps)
  [[ $'\n'$active = *$'\n'"$(number "$node") "* ]] || swapon "$node"
}

# record FILE NAME LINE... replaces one disk's lines. Strake's come last, sorted, so that a parent is mounted first.
record() {
  local file old=/dev/null name=$2
  file=$(realpath -m "$1")
  shift 2
  if [ -e "$file" ]; then old=$file; elif [ $# = 0 ]; then return 0; fi
  {
    awk "!($ours)" "$old" && {
      awk -v own=",x-strake.name=$name," "$ours"' && !index("," $4 ",", own)' "$old" &&
        if [ $# != 0 ]; then printf '%s\n' "$@"; fi
    } | sort -b -k 2,2
  } >"$file.strake" || { rm -f "$file.strake"; fail "cannot write beside $file, which is unchanged"; }
  if cmp -s "$file.strake" "$old" && [ -e "$file" ]; then rm "$file.strake"; return 0; fi
  if [ -e "$file" ]; then chmod --reference="$file" "$file.strake"; else chmod 644 "$file.strake"; fi
  sync "$file.strake"
  mv -f "$file.strake" "$file"
  sync "${file%/*}"
}

record_mounted() { record "$mounted" "$@"; }

record_fstab() {
  record /etc/fstab "$@"
  if [ -d /run/systemd/system ]; then systemctl daemon-reload; fi
}
