# Example rules, for a scrape job named fixsafe. Name this file under rule_files.
groups:
  - name: fixsafe
    rules:
      - alert: FixsafeDown
        expr: up{job="fixsafe"} == 0 or absent(up{job="fixsafe"})
        for: 1m
        labels: {severity: page}
        annotations:
          summary: The gateway does not answer. Its orders stay at the venue.

      - alert: FixsafeNoLeader
        expr: sum by (job) (fixsafe_cluster_leader) == 0  # give each cluster a job of its own
        for: 30s
        labels: {severity: page}
        annotations:
          summary: No node leads, so nothing is sent, not even a cancel. Run `fixsafe cluster status`.

      - alert: FixsafeOrderInDoubt
        expr: fixsafe_oldest_in_doubt_seconds > 60
        labels: {severity: page}
        annotations:
          summary: An order on {{ $labels.session }} is in doubt. The console has the evidence.

      - alert: FixsafeSessionStopped
        expr: fixsafe_session_state{state="stopped"} == 1
        labels: {severity: page}
        annotations:
          summary: Session {{ $labels.session }} needs a person. Run `fixsafe session list`.

      - alert: FixsafeSessionNotReady
        expr: sum without (state) (fixsafe_session_state{state=~"ready|closed|stopped"}) == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: Session {{ $labels.session }} should be logged on, and is not.

      - alert: FixsafeHalted
        expr: fixsafe_halted == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Trading is still halted.

      - alert: FixsafeAlertsUndelivered
        expr: fixsafe_alerts_undelivered > 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: Alerts do not reach the {{ $labels.to }}. They are in the gateway's log.

      - alert: FixsafeSlowCommits
        expr: histogram_quantile(0.99, rate(fixsafe_commit_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Commits take over 100 ms. Check the disk.
