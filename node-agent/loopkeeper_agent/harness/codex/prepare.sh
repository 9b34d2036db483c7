# Fills in where Codex finds its model and its key, then becomes it:  sh -c THIS NAME PROGRAM...
# It runs in the host because the address may be among the credentials.

# The pane keeps the last run's title, which is where we read whether Codex is ready.
[ -t 1 ] && printf '\033]2;codex\007'
_key=OPENAI_API_KEY
[ -z "${OPENAI_API_KEY-}" ] && [ -n "${CODEX_API_KEY-}" ] && _key=CODEX_API_KEY
for _word; do
  shift
  case $_word in
    model_providers.loopkeeper.base_url=) _word=$_word${OPENAI_BASE_URL:-https://api.openai.com/v1} ;;
    model_providers.loopkeeper.env_key=) _word=$_word$_key ;;
  esac
  set -- "$@" "$_word"
done
exec "$@"
