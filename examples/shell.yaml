# A session with a plain shell in it. It needs no model key and no GitHub token.
apiVersion: loopkeeper.dev/v1alpha1
kind: WorkItemSession
metadata:
  name: octo-repo-15
spec:
  workItem: "github:octo/repo#15"
  harness: shell
  announce: false  # the issue is made up
