# A message for the session of claude.yaml. Applying it twice sends it once.
apiVersion: loopkeeper.dev/v1alpha1
kind: SessionMessage
metadata:
  name: octo-repo-16-add-a-test
spec:
  session: octo-repo-16
  text: Add a test that fails without your fix.
