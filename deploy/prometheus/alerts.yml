# Alert rules for a live mesh. docs/operations.md says what to do about each.
# They expect the sidecars to be scraped by a job called meshbandit, as in prometheus.yml.
groups:
  - name: meshbandit-agents
    rules:
      - alert: MeshbanditAgentDown
        expr: up{job="meshbandit"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer, or has not joined its mesh."

      - alert: MeshbanditNeighbourSilent
        expr: meshbandit_neighbour_connected == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }} hears nothing from {{ $labels.neighbour }}."

      - alert: MeshbanditWritesLost
        expr: meshbandit_lost_writes > 0
        labels: {severity: warning}
        annotations:
          summary: "The journal of {{ $labels.site }} has lost {{ $value }} writes."

      - alert: MeshbanditSlowAnswers
        expr: |
          histogram_quantile(0.99, sum by (site, le) (
            rate(meshbandit_http_request_duration_seconds_bucket{route=~"/choose|/reward|/track|/ofrep/.*"}[10m])
          )) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One answer in a hundred takes {{ $labels.site }} over 100 ms."

      - alert: MeshbanditConnectionsFull
        expr: meshbandit_http_connections > 0.9 * meshbandit_http_connections_limit
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }} is at or near its limit on HTTP connections."

      - alert: MeshbanditRequestsRefused
        expr: |
          sum by (site) (rate(meshbandit_http_errors_total{route=~"/choose|/reward|/track|/ofrep/.*"}[30m]))
            > 0.05 * sum by (site) (
              rate(meshbandit_http_request_duration_seconds_count{route=~"/choose|/reward|/track|/ofrep/.*"}[30m])
            )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }} refuses over 5% of requests."

  - name: meshbandit-experiments
    rules:
      - alert: MeshbanditExperimentFailed
        expr: meshbandit_failed == 1
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.experiment }} has failed at {{ $labels.site }}.'

      - alert: MeshbanditSiteEvicted
        expr: meshbandit_evicted == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.experiment }} goes on without {{ $labels.site }}.'

      - alert: MeshbanditLeaderContradicted
        expr: meshbandit_alarm{kind=~"contradicted|fallen"} == 1
        labels: {severity: critical}
        annotations:
          summary: 'Recent rewards of {{ $labels.arm }} at {{ $labels.site }} contradict the estimate in {{ $labels.experiment }}.'

      - alert: MeshbanditShareMismatch
        expr: meshbandit_alarm{kind="share_mismatch"} == 1
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.site }} has not served {{ $labels.arm }} as often as the shares of {{ $labels.experiment }} say.'

      # Every site raises this alarm, and one alert is enough.
      - alert: MeshbanditArmHarmful
        expr: |
          max by (experiment, arm) (
            meshbandit_alarm{kind="harmful"} == 1
              and ignoring (kind, arm) meshbandit_running == 1
          )
        labels: {severity: warning}
        annotations:
          summary: 'A guardrail of {{ $labels.experiment }} has shown {{ $labels.arm }} to be harmful, and it is no longer served.'

      - alert: MeshbanditEvidenceBiased
        expr: meshbandit_alarm{kind!~"contradicted|fallen|share_mismatch|decision_log|harmful"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'The evidence of {{ $labels.experiment }} may be biased at {{ $labels.site }}: {{ $labels.kind }}.'

      - alert: MeshbanditDecisionLogFailing
        expr: meshbandit_alarm{kind="decision_log"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.site }} cannot write the decision log of {{ $labels.experiment }}, or has lost lines of it.'

      - alert: MeshbanditRequestsPassedOver
        expr: increase(meshbandit_passed_over_requests_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: 'The evidence of {{ $labels.experiment }} leaves out recent requests of {{ $labels.site }}.'

      - alert: MeshbanditLearningStalled
        expr: |
          meshbandit_evidence_age_seconds > meshbandit_reward_window_seconds + 3600
            and meshbandit_running == 1
            and meshbandit_decided == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.site }} has had no new evidence for {{ $labels.experiment }} in {{ humanizeDuration $value }}.'

      - alert: MeshbanditNoRewards
        expr: |
          sum by (site, experiment) (increase(meshbandit_rewards_total{outcome="missing"}[6h])) > 1000
            and sum by (site, experiment) (increase(meshbandit_rewards_total{outcome="rewarded"}[6h])) == 0
          or sum by (site, experiment) (increase(meshbandit_choices_total[6h])) > 1000
            and sum by (site, experiment) (increase(meshbandit_events_total{event!="reward",outcome="counted"}[6h])) == 0
            and on (site, experiment) meshbandit_running == 1
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.site }} serves {{ $labels.experiment }}, but has had no reward for six hours.'

      - alert: MeshbanditRewardsLate
        expr: |
          sum by (site, experiment) (increase(meshbandit_ignored_rewards_total{reason="late"}[1h]))
            > 10 + 0.05 * sum by (site, experiment) (increase(meshbandit_rewards_total{outcome="rewarded"}[1h]))
            and on (site, experiment) meshbandit_running == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'Over 5% of the rewards of {{ $labels.experiment }} reach {{ $labels.site }} after their window.'

      - alert: MeshbanditDecided
        expr: |
          max by (experiment, arm) (
            meshbandit_leader == 1
              and ignoring (arm) meshbandit_decided == 1
              and ignoring (arm) meshbandit_running == 1
          )
        labels: {severity: info}
        annotations:
          summary: '{{ $labels.experiment }} has certified {{ $labels.arm }}, and can be ended.'
