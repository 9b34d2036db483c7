# Answers Claude Code's first-run dialogs, then becomes it:  sh -c THIS NAME SETTINGS ANSWERS PROJECT PROGRAM...
# It runs in the host because one answer is the end of the API key.
[ -s "$CLAUDE_CONFIG_DIR/settings.json" ] || printf %s "$1" >"$CLAUDE_CONFIG_DIR/settings.json"
_file=$CLAUDE_CONFIG_DIR/.claude.json
_known=
[ -s "$_file" ] && _known=$(cat "$_file")
_end=${ANTHROPIC_API_KEY-}
[ ${#_end} -gt 20 ] && _end=${_end#"${_end%????????????????????}"}
case $_end in *[\"\\]*) _end= ;; esac
# Members are added at the end, where they win over earlier ones of the same name.
_state=$_known
case $_state in *hasCompletedOnboarding*\}) ;; *) _state=$2 ;; esac
case $_state in *"$3"*) ;; *) _state="${_state%\}},\"projects\":{$3:{\"hasTrustDialogAccepted\":true}}}" ;; esac
case $_state in *"$_end"*) ;; *) _state="${_state%\}},\"customApiKeyResponses\":{\"approved\":[\"$_end\"]}}" ;; esac
[ "$_state" = "$_known" ] || (umask 077 && printf %s "$_state" >"$_file")
shift 3
# Set if embedded mode was started from within Claude Code.
unset CLAUDECODE CLAUDE_CODE_CHILD_SESSION CLAUDE_CODE_ENTRYPOINT
exec "$@"
