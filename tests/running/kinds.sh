#!/bin/sh
# Starts one process of each awkward kind that is named, and returns once all of them run.
# Each ignores SIGTERM unless it says otherwise, and ends by itself within two minutes.
for kind in "$@"; do
  stubborn="trap '' TERM INT HUP; echo > up-$kind; exec sleep 120"
  case $kind in
    child) sh -c "echo > up-$kind; exec sleep 120" & ;;
    ignores-signals) sh -c "$stubborn" & ;;
    double-fork) (sh -c "$stubborn" &) ;;
    new-session) (setsid sh -c "$stubborn" &) ;;
    clean-environment) (env -i "$(command -v setsid)" /bin/sh -c "$stubborn" &) ;;
    stopped) setsid sh -c "trap '' HUP; echo > up-$kind; kill -STOP \$\$" & ;;
    keeps-forking)
      setsid sh -c "trap '' TERM INT HUP; echo > up-$kind
        for _ in \$(seq 6000); do (setsid sleep 1 &); sleep 0.02; done" &
      ;;
  esac
  until [ -s "up-$kind" ]; do sleep 0.01; done
done
