# shellcheck shell=bash disable=SC2154
# A guard makes the folder beneath a mount unwritable, so that writes fail while the disk is missing. It follows
# lines.sh, whose variables it uses.
#
# The folder is made immutable. Where that cannot be done, an empty read-only file system covers it, and a unit puts
# the cover back at each boot.

cover_source=strake-guard
cover_unit=/etc/systemd/system/strake-guard.service
cover_link=/etc/systemd/system/sysinit.target.wants/strake-guard.service
cover_script=/etc/strake/guard.sh

# beneath PATH SCRIPT runs a script on the folder that the mounts on PATH hide, as $1. They are unmounted only in a
# copy of the mount table, which ends with the script.
beneath() {
  # shellcheck disable=SC2016
  unshare --mount -- bash -ec 'while mountpoint -q -- "$1"; do umount --no-mtab --lazy -- "$1"; done
'"$2" beneath "$1"
}

# shellcheck disable=SC2016
immutable() { beneath "$1" '[ -d "$1" ] && [ ! -w "$1" ]'; }

covered() { findmnt --source "$cover_source" --mountpoint "$1" >/dev/null; }

# guarded PATH succeeds if the mount point has a guard that lasts beyond a restart.
guarded() {
  local path
  path=$(realpath -m -- "$1") || return
  immutable "$path" || { covered "$path" && [ -e "$cover_link" ] && [ -e "$cover_script" ]; }
}

# flag PATH +i|-i takes in what already lies in the folder, and ends with the folder itself, which is all that
# `immutable` reads. A file with a second name is left out, since that name is not hidden.
flag() {
  # shellcheck disable=SC2016
  beneath "$1" 'cd -- "$1"; find . -xdev -depth \( -type d -o -type f -links 1 \) -exec chattr '"$2"' {} +'
}

# cover PATH puts the cover beneath whatever is mounted there. It mounts it on a second view of the parent folder,
# from where the kernel propagates it to the first, and there slides it under the mounts that it finds.
cover() {
  # shellcheck disable=SC2016
  covered "$1" || unshare --mount --propagation unchanged -- bash -ec '
    mount --no-mtab --make-private /run
    mount --no-mtab --bind -- "${1%/*}/" /run
    mount --no-mtab -t tmpfs -o ro,mode=755,size=4k "$2" "/run/${1##*/}"' cover "$1" "$cover_source"
  covered "$1" || mountpoint -q -- "$1" || mount -t tmpfs -o ro,mode=755,size=4k "$cover_source" "$1"
  covered "$1"
}

# guard_now PATH
guard_now() { immutable "$1" || { flag "$1" +i 2>/dev/null && immutable "$1"; } || cover "$1"; }

# each_guard FUNCTION calls it with each recorded mount point that exists, and fails at the end if any call did.
each_guard() {
  local target status=0
  [ -s "$guards" ] || return 0
  while read -r target; do
    printf -v target %b "$target"
    if [ -d "$target" ]; then "$1" "$(realpath -- "$target")" || status=1; fi
  done < <(findmnt --fstab --tab-file "$guards" --raw --noheadings -o TARGET)
  return $status
}

# The unit comes after the disks, since systemd would take a cover for the disk's own mount.
cover_at_boot() {
  mkdir -p "${cover_link%/*}"
  {
    declare -p guards cover_source
    declare -f beneath immutable covered flag cover guard_now each_guard
    echo 'each_guard guard_now'
  } >"$cover_script"
  cat >"$cover_unit" <<END
[Unit]
Description=Keep the mount points of missing disks unwritable
DefaultDependencies=no
After=local-fs.target
Before=sysinit.target systemd-tmpfiles-setup.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/bash $cover_script
END
  sync "$cover_script" "$cover_unit"
  ln -sfT "$cover_unit" "$cover_link"
}

# guard PATH
guard() {
  local path
  path=$(realpath -e -- "$1")
  guard_now "$path" ||
    fail "cannot make the folder beneath $1 unwritable, by chattr +i or by a mount beneath: let root do one, or run mount --make-rshared /"
  immutable "$path" || cover_at_boot
}

# unguard PATH cannot reach a cover that lies beneath a mount. That one lasts until the next restart.
unguard() {
  local path
  path=$(realpath -m -- "$1")
  if covered "$path" && [ "$(findmnt --noheadings --list -o SOURCE --mountpoint "$path")" = "$cover_source" ]; then
    umount --lazy -- "$path"
  fi
  # The flag may be on part of the folder after a kill. Clearing it fails where it could not have been set.
  if [ -d "$path" ]; then flag "$path" -i 2>/dev/null || true; fi
  ! immutable "$path" || fail "cannot make the folder $1 writable again: see lsattr -d, and chattr -R -i"
}

# forget_guards removes the list and the unit.
forget_guards() {
  rm -f "$guards" "$cover_link" "$cover_unit" "$cover_script"
  rmdir "${guards%/*}" 2>/dev/null || true
}

# record_guards NAME LINE...
record_guards() {
  mkdir -p "${guards%/*}"
  record "$guards" "$@"
  [ -s "$guards" ] || forget_guards
}
