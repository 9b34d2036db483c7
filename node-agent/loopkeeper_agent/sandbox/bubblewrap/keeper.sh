# Stays outside as bubblewrap's parent, and removes the cgroup after it:  sh -c THIS NAME MEMBERS COMMAND...
# MEMBERS is the file that takes a process into the cgroup, or empty.
members=$1
shift
trap : TERM HUP
(
  [ -z "$members" ] || echo 0 >"$members" || exit
  exec "$@"
)
trap '' TERM HUP
exec >/dev/null 2>&1
for _ in $(seq 200); do
  [ -z "$members" ] || [ ! -e "$members" ] || rmdir "${members%/*}" || { sleep 0.02 && continue; }
  break
done
