# Prometheus alert rules. They expect the scrape job to be named mailguard.
groups:
  - name: mailguard
    rules:
      - alert: MailguardDown
        expr: up{job="mailguard"} == 0 or absent(up{job="mailguard"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: mailguard cannot be scraped. See `systemctl status mailguard`, and the scrape job.
      - alert: MailguardWorkersMissing
        expr: mailguard_workers_alive < mailguard_workers
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Workers on {{ $labels.instance }} are not answering. See the log.
      - alert: MailguardDefersMail
        expr: sum without (via, verdict, status) (rate(mailguard_messages_total{status="deferred"}[10m])) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} keeps deferring mail. `mailguard doctor` tries the next hop and clamd."
      - alert: MailguardScoringFaults
        expr: rate(mailguard_scoring_faults_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps passing mail unscored. See the log."
      - alert: MailguardStoreUnreachable
        expr: mailguard_store_reachable == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot follow the store, and scores with its last snapshot."
      - alert: MailguardRecordsLost
        expr: rate(mailguard_records_lost_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not write to its {{ $labels.record }} record. Check the disk and the store."
      - alert: MailguardReloadFailed
        expr: mailguard_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused a reload, and runs on its old settings. The log says why."
      - alert: MailguardCheckFailing
        expr: mailguard_check_failing == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.check }} check keeps failing on {{ $labels.instance }}. See the log.
      - alert: MailguardDnsFailing
        expr: rate(mailguard_dns_failures_total[10m]) > 0.2 * rate(mailguard_dns_queries_total[10m])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of DNS questions from {{ $labels.instance }} fail. Check the resolver.
      - alert: MailguardDnsListDown
        expr: mailguard_dns_list_up == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has set {{ $labels.list }} aside. `mailguard doctor` says why."
