# The command that `anabranch work` runs for the suite in the folder above, whose `pools.js` lists
# what a payload can ask. A command has no result, so its last line stands for one.

read -r verb argument
case $verb in
  echo) ;;
  wait)
    echo "pid $$"
    until [ -e "$argument" ]; do sleep 0.02; done
    echo "done waiting" ;;
  hang)
    # The process that is reported is a child of the command, and ignores SIGTERM as that does.
    trap '' TERM
    sleep 600 &
    echo "pid $!"
    wait ;;
  fail) echo "cannot save: the disk is full" >&2; exit 1 ;;
  fail-at-length) yes long | head -n 1048576 | tr '\n' ' ' >&2; exit 1 ;;
  crash) echo "out of cheese" >&2; kill -KILL $$ ;;
  die) kill -KILL "$PPID"; sleep 600 ;;
  *) argument=$verb${argument:+ $argument} ;;
esac
printf '%s\n' "$argument"
