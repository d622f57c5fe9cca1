# The command that `anabranch work` runs for the suite in the folder above, whose `pools.js` lists
# what a payload can ask. Its last line stands for its result.

read -r verb argument
case $verb in
  echo) ;;
  wait)
    echo "pid $$"
    until [ -e "$argument" ]; do sleep 0.02; done
    echo "done waiting" ;;
  hang)
    # The process that is reported is as hard to find as can be: an orphan with a session of its
    # own and no environment. Like the command, it ignores SIGTERM.
    trap '' TERM
    (env -i setsid sh -c 'echo "pid $$"; exec sleep 600' &)
    sleep 600 ;;
  return-bytes) head -c "$argument" /dev/zero >"$ANABRANCH_RESULT_FILE" ;;
  fail) echo "cannot save: the disk is full" >&2; exit 1 ;;
  fail-at-length) yes long | head -n 1048576 | tr '\n' ' ' >&2; exit 1 ;;
  crash) echo "out of cheese" >&2; kill -KILL $$ ;;
  die)
    # The command's parent is its keeper, whose parent is the worker.
    read -r _ _ _ worker _ <"/proc/$PPID/stat"
    kill -KILL "$worker"
    sleep 600 ;;
  *) argument=$verb${argument:+ $argument} ;;
esac
printf '%s\n' "$argument"
