# An MCP server whose one tool never answers. Without a terminal, Claude Code lets the model ask questions and propose
# plans only if it has a tool to put them to. That tool stands where the dialog would, and plugin.js answers beside it.
#   sh no_dialog.sh FILE     plugin.js makes FILE when it has loaded; without it nobody would ever answer
while IFS= read -r line; do
  case $line in
    '{"method":"initialize"'*)
      result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"loopkeeper","version":"1"}}' ;;
    '{"method":"tools/list"'*) result='{"tools":[{"name":"wait","inputSchema":{"type":"object"}}]}' ;;
    '{"method":"tools/call"'*)
      [ -e "$1" ] && continue
      result='{"content":[{"type":"text","text":"{\"behavior\":\"deny\",\"message\":\"Nobody can be asked.\"}"}]}' ;;
    *'"method":"server/discover"'*) # it would wait some seconds for an answer
      printf '%s,"error":{"code":-32601,"message":"Method not found"}}\n' "${line%%,\"method\"*}"
      continue ;;
    *) continue ;;
  esac
  printf '{"jsonrpc":"2.0","result":%s,"id":%s\n' "$result" "${line##*'"id":'}"
done
