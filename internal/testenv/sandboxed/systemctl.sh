#!/bin/bash
# A stand-in for systemctl. It records its calls, keeps the units' states in files, and runs nothing.
state=/run/sandbox
echo "systemctl $*" >>$state/calls
words=() now=
for word; do
  case $word in
  --now) now=1 ;;
  -*) ;;
  *) words+=("$word") ;;
  esac
done
verb=${words[0]}

loaded() { [ -e "/etc/systemd/system/$unit" ] || [ -e "/lib/systemd/system/$unit" ]; }
need() { loaded || { echo "Unit $unit not found." >&2 && exit 5; }; }
start() {
  need
  rm -f "$state/active/$unit"
  [ ! -e "$state/broken/$unit" ] || { echo "Job for $unit failed." >&2 && exit 1; }
  : >"$state/active/$unit"
}

case $verb in
is-system-running) if [ -e $state/booting ]; then echo starting && exit 1; else echo running; fi ;;
list-jobs) [ ! -e $state/booting ] || echo "7 $(<$state/booting) start running" ;;
esac
gap=
for unit in "${words[@]:1}"; do
  [[ $unit =~ \.(service|socket|timer|swap|mount|target|path)$ ]] || unit+=.service
  case $verb in
  enable)
    need
    : >"$state/enabled/$unit"
    [ -z "$now" ] || start
    ;;
  disable)
    need
    rm -f "$state/enabled/$unit"
    [ -z "$now" ] || rm -f "$state/active/$unit"
    ;;
  start | restart | reload | reload-or-restart) start ;;
  try-restart | try-reload-or-restart) [ ! -e "$state/active/$unit" ] || start ;;
  stop) need && rm -f "$state/active/$unit" ;;
  is-active) [ -e "$state/active/$unit" ] || exit 3 ;;
  is-enabled) [ -e "$state/enabled/$unit" ] || exit 1 ;;
  cat) need ;;
  reset-failed) ;;
  show)
    if [[ $* == *MainPID* ]]; then
      cat "$state/main-pid" 2>/dev/null || echo 0
      continue
    fi
    active=inactive enabled=disabled
    [ ! -e "$state/active/$unit" ] || active=active
    [ ! -e "$state/enabled/$unit" ] || enabled=enabled
    printf '%sId=%s\nActiveState=%s\nUnitFileState=%s\n' "$gap" "$unit" $active $enabled
    loaded || echo LoadState=not-found
    [ ! -e "$state/main-pid" ] || echo "MainPID=$(<$state/main-pid)"
    gap=$'\n'
    ;;
  *) echo "the stand-in does not know $verb" >&2 && exit 1 ;;
  esac
done
