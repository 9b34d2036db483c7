apiVersion: v2
name: loopkeeper
description: One tmux session per GitHub work item, for coding agents.
type: application
version: 0.1.0
appVersion: "0.1.0"
# Field selectors on custom resources are on by default from 1.31.
kubeVersion: ">=1.31.0-0"
