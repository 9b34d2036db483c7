# Run by Claude Code and Codex, with the event as JSON on standard input:  sh hook.sh started|between-steps
inbox=${0%/*}/inbox
event=$(head -c 4000 && cat >/dev/null)
event=${event%%'"tool_'*}
# Not in a subagent, and not in a side conversation that leaves no transcript.
case $event in *'"agent_id":"'* | *'"transcript_path":null'*) exit 0 ;; esac
if [ "$1" = started ]; then
  id=${event#*'"session_id":"'}
  printf %s "${id%%'"'*}" >"$inbox/.started" && mv "$inbox/.started" "$inbox/conversation"
else
  for offer in "$inbox"/*.offered; do
    # The agent takes an offer back by renaming it too, so only one of us gets it.
    [ -f "$offer" ] && mv "$offer" "${offer%.*}.taken" 2>/dev/null && cat "${offer%.*}.taken" && break
  done
fi
exit 0
