{{- with .Values.monitoring.rules }}
{{- if .enabled }}
{{- $here := printf "namespace=%q" $.Release.Namespace -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "loopkeeper.metadata" (list $ "alerts") | nindent 2 }}
    {{- with .labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    - name: loopkeeper
      rules:
        - alert: LoopkeeperOperatorDown
          expr: absent(loopkeeper_messages_waiting{ {{- $here }}})
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No operator reports. Sessions run on, but none is placed and no new message is delivered.
        - alert: LoopkeeperSessionsUnknown
          expr: loopkeeper_sessions{ {{- $here }}, phase="Unknown"} > 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: Sessions are on a node that does not report. They move only once you delete the Node.
        - alert: LoopkeeperSessionsNotRunning
          expr: loopkeeper_sessions{ {{- $here }}, phase=~"Pending|Starting|Backoff|Failed"} > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Sessions that should run do not. `kubectl get wis -o wide` gives the reason.
        - alert: LoopkeeperQuestionUnanswered
          expr: loopkeeper_oldest_question_seconds{ {{- $here }}} > 4 * 3600
          labels: {severity: info}
          annotations:
            summary: An agent has waited four hours for an answer. See `kubectl loop list --stage NeedsYou`.
        - alert: LoopkeeperDailyBudgetNearlySpent
          expr: loopkeeper_cost_today_dollars{ {{- $here }}} > 0.8 * loopkeeper_daily_budget_dollars{ {{- $here }}}
          labels: {severity: warning}
          annotations:
            summary: Over 80% of budget.perDay is spent. At 100% every turn is interrupted, until midnight UTC.
        - alert: LoopkeeperResourcesUnreadable
          expr: max by (namespace, kind) (loopkeeper_unreadable_resources{ {{- $here }}}) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A resource cannot be parsed, so changes to it have no effect. The log names it and its field.
        - alert: LoopkeeperMessagesStuck
          expr: >-
            min_over_time(loopkeeper_messages_waiting{ {{- $here }}}[30m]) > 0
            unless on (namespace) increase(loopkeeper_messages_finished_total{ {{- $here }}}[30m]) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Messages wait and none has ended for 30 minutes. `kubectl get smsg` says what they wait for.
        - alert: LoopkeeperAnnouncementsFailing
          expr: increase(loopkeeper_announcement_failures_total{ {{- $here }}}[15m]) > 2
          labels: {severity: warning}
          annotations:
            summary: The operator cannot comment on work items. The Announced condition gives GitHub's answer.
        - alert: LoopkeeperWebhooksFailing
          expr: increase(loopkeeper_webhooks_total{ {{- $here }}, outcome="failed"}[15m]) > 0
          labels: {severity: warning}
          annotations:
            summary: The receiver cannot store events. They arrive late, through the poller.
        - alert: LoopkeeperGitHubRateLimitLow
          expr: loopkeeper_github_rate_limit_remaining{ {{- $here }}} < 0.1 * loopkeeper_github_rate_limit{ {{- $here }}}
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Under a tenth of GitHub's rate limit is left. Raise github.pollInterval or use a GitHub App.
{{- end }}
{{- end }}
