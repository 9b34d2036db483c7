# Starts everything that runs for a session:  sh launch.sh MARK DIRECTORY [NAME=VALUE]... -- PROGRAM [ARG]...
# Each step is an exec, so no shell is left behind the program.
_mark=$1
cd "$2" || exit 126
shift 2
# Read at each start, so that a rotated key needs no restart of the pod.
for _file in "${LOOPKEEPER_CREDENTIALS_DIR:-/nonexistent}"/*; do
  case ${_file##*/} in '' | [0-9]* | *[!A-Za-z0-9_]*) continue ;; esac
  [ -f "$_file" ] || continue
  # Running tr takes a millisecond, and one plain line does not need it.
  { IFS= read -r _value; IFS= read -r _more && _more=yes; } <"$_file"
  case ${_more:+more}:$_value in more:* | *[[:cntrl:]]*) _value=$(tr -d '\r' <"$_file") ;; esac
  export "${_file##*/}=$_value"
done
while [ "$1" != -- ]; do
  export "$1"
  shift
done
shift
unset TMUX TMUX_PANE LOOPKEEPER_CREDENTIALS_DIR
# See processes.py for the mark.
exec prlimit --locks="$_mark": -- "$@"
