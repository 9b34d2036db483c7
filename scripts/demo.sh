#!/bin/sh
# `make demo`: an embedded cluster in .demo/, with one shell session in it.
set -eu
cd "$(dirname "$0")/.."

.venv/bin/loopkeeper local up --dir .demo >/dev/null
exports=$(.venv/bin/loopkeeper local env --dir .demo)
eval "$exports"

kubectl apply --filename examples/shell.yaml >/dev/null
# This waits until it runs, and continues a session that was closed since the last demo.
kubectl loop start octo/repo#15 >/dev/null

cat <<'TEXT'

$ kubectl get workitemsessions
TEXT
kubectl get workitemsessions
cat <<'TEXT'

Attach to its terminal (Ctrl-b d detaches):

  eval "$(.venv/bin/loopkeeper local env --dir .demo)"
  kubectl loop attach octo/repo#15

Stop the demo and delete its state:

  make demo-down
TEXT
