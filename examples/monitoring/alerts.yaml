# Prometheus alert rules. They expect the gateway to be scraped as the job `synapass`.
groups:
  - name: synapass
    rules:
      - alert: SynapassDown
        expr: up{job="synapass"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: SynapassRequestsFailing
        # Callers' own mistakes, limits and budgets are left out.
        expr: |
          sum(rate(synapass_requests_total{code=~"internal_error|upstream_error|timeout|provider_unavailable|store_unavailable|overloaded"}[5m]))
            / sum(rate(synapass_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail, even with failover."

      - alert: SynapassBreakerOpen
        expr: max by (provider, model) (synapass_breaker_open) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The breaker of {{ $labels.provider }}/{{ $labels.model }} has not closed."

      - alert: SynapassFallingBack
        expr: sum(rate(synapass_fallbacks_total[10m])) / sum(rate(synapass_requests_total[10m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests end on a fallback lane."

      - alert: SynapassSlowFirstToken
        expr: |
          histogram_quantile(0.95, sum by (provider, model, le) (rate(synapass_first_token_seconds_bucket[10m]))) > 30
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.provider }}/{{ $labels.model }} takes {{ $value | humanizeDuration }} to start answering."

      - alert: SynapassSpendJump
        expr: |
          sum(increase(synapass_cost_usd_total[1h])) > 10
            and sum(rate(synapass_cost_usd_total[1h])) > 5 * sum(rate(synapass_cost_usd_total[1d] offset 1h))
        labels: {severity: warning}
        annotations:
          summary: "The last hour cost ${{ $value | humanize }}, over five times the day's average."

      - alert: SynapassBudgetAlert
        expr: sum(increase(synapass_alerts_total{type="budget.alert"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A budget has passed its alert_at. The log's budget.alert line names it.

      - alert: SynapassLedgerBehind
        expr: synapass_ledger_backlog > 1000
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} records on {{ $labels.instance }} are waiting for the database."

      - alert: SynapassWebhooksLost
        expr: sum(increase(synapass_webhook_deliveries_total{result!="delivered"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A webhook was not delivered.

      - alert: SynapassCapturesLost
        expr: sum(increase(synapass_captures_total{result="dropped"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Captures are being dropped, because the database is behind.

      - alert: SynapassCpuSaturated
        # A process uses one core at most.
        expr: rate(process_cpu_seconds_total{job="synapass"}[5m]) > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is close to its one core. Add a replica."
