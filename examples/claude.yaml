# Claude Code in a checkout of the repository. Put an issue of your own in workItem.
apiVersion: loopkeeper.dev/v1alpha1
kind: WorkItemSession
metadata:
  name: octo-repo-16
spec:
  workItem: "github:octo/repo#16"
  harness: claude
  prompt: |
    Read the issue with `gh issue view 16`, fix it, and open a pull request.
