# shellcheck shell=bash

# A line of fstab gets these options and is not commented out: with no swap line at all, systemd looks for swap
# partitions by itself.
fstab_off=,noauto,x-strake.off
unit_off=strake-off.conf

# swap_lines FILE calls the rest of its arguments with the source and the options of each swap line.
swap_lines() {
  local source type options
  [ -e "$1" ] || return 0
  while read -r source _ type options _ || [ -n "$source" ]; do
    if [[ $source != \#* && $type == swap ]]; then "${@:2}" "$source" ",$options,"; fi
  done <"$1"
}

# spare notes the swap of the file's own disks.
spare() {
  [[ $2 == *,x-strake.disk,* ]] || return 0
  if [[ $1 == UUID=* ]]; then spared+=("$(findfs "$1" || true)"); else spared+=("$1"); fi
}

# live_swap fills $live.
live_swap() {
  local source device spared=()
  live=()
  swap_lines /etc/fstab spare
  swap_lines /run/strake/disks spare
  while read -r source _; do
    [ "$source" != Filename ] || continue
    printf -v source %b "${source//\\/\\0}"
    for device in "${spared[@]}"; do
      if [ "$source" -ef "$device" ]; then continue 2; fi
    done
    live+=("$source")
  done </proc/swaps
}

# boot_units fills $units with those that would turn swap on at boot, zram's among them.
boot_units() {
  local link text
  units=()
  for link in {/etc/systemd/system,/usr/lib/systemd/system,/run/systemd/generator*}/*.{wants,requires}/*.swap \
    /etc/systemd/system/*.wants/{zramswap,zram-config,dphys-swapfile}.service; do
    [[ -f $link && ! -e /etc/systemd/system/${link##*/}.d/$unit_off ]] || continue
    IFS= read -r -d '' text <"$link" || true
    [[ $text == *SourcePath=/etc/fstab* ]] || units+=("${link##*/}")
  done
}

starts_at_boot() {
  [[ $2 == *,x-strake.disk,* || $2 == *,noauto,* ]] || { echo "/etc/fstab turns on swap at $1" && exit 1; }
}

check_swap() {
  live_swap
  [ ${#live[@]} = 0 ] || { echo "swap is on at ${live[*]}" && exit 1; }
  swap_lines /etc/fstab starts_at_boot
  boot_units
  [ ${#units[@]} = 0 ] || { echo "${units[*]} turns on swap at boot" && exit 1; }
}

# edit_fstab COMMAND... passes fstab through a command. Data disks change that file under the same lock.
edit_fstab() {
  local text
  exec 9>/run/strake/disks.lock
  flock 9
  [ -e /etc/fstab ] || return 0
  text=$("$@" </etc/fstab)
  [ "$text" != "$(</etc/fstab)" ] || return 0
  printf '%s\n' "$text" | replace_file /etc/fstab 644 0:0
  reload=yes
}

swap_off() {
  local unit source reload=
  # shellcheck disable=SC2016
  edit_fstab awk -v off=$fstab_off '
    $1 !~ /^#/ && $3 == "swap" && $4 !~ /(^|,)(noauto|x-strake\.disk)(,|$)/ {
      if (NF == 3) $0 = $0 " defaults"
      match($0, /^[ \t]*[^ \t]+[ \t]+[^ \t]+[ \t]+[^ \t]+[ \t]+[^ \t]+/)
      $0 = substr($0, 1, RLENGTH) off substr($0, RLENGTH + 1)
    }
    { print }'
  boot_units
  for unit in "${units[@]}"; do
    # Unlike a mask, a condition that never holds also works for a unit whose file is in /etc.
    mkdir -p "/etc/systemd/system/$unit.d"
    printf '[Unit]\nConditionPathExists=!/\n' | replace_file "/etc/systemd/system/$unit.d/$unit_off" 644 0:0
    reload=yes
  done
  [ -z "$reload" ] || systemctl daemon-reload
  live_swap
  for source in "${live[@]}"; do swapoff -- "$source"; done
}

# swap_back lets swap come on at the next boot.
swap_back() {
  local file
  edit_fstab sed "s/$fstab_off//"
  for file in /etc/systemd/system/*.d/"$unit_off"; do
    [ -e "$file" ] || continue
    rm -- "$file"
    rmdir --ignore-fail-on-non-empty -- "${file%/*}"
  done
  systemctl daemon-reload
}
