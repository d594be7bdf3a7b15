# Targets need the labels `job: meshgate` and `node`. A node may be several processes, so every rule aggregates.
groups:
  - name: meshgate
    rules:
      - alert: MeshgateNodeDown
        expr: max by (node) (up{job="meshgate"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node }} cannot be scraped. Check that it runs, and the monitor token."

      - alert: MeshgatePeerDown
        expr: min by (node, peer) (meshgate_peer_up) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} cannot reach {{ $labels.peer }}. Run `meshgate peer ping {{ $labels.peer }}` there."

      # The second condition keeps one slow search on a quiet node from counting.
      - alert: MeshgatePartialAnswers
        expr: |
          sum by (node) (rate(meshgate_calls_total{tool="federated_search", outcome="partial"}[5m]))
            / sum by (node) (rate(meshgate_calls_total{tool="federated_search"}[5m])) > 0.1
          and sum by (node) (increase(meshgate_calls_total{tool="federated_search", outcome="partial"}[5m])) > 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of searches at {{ $labels.node }} miss a source."

      # A rotation can refuse the few calls that are in flight.
      - alert: MeshgateSignatureFailures
        expr: sum by (node, peer) (increase(meshgate_refusals_total{reason=~"signature|unknown_kid|body|replay"}[5m])) > 5
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.node }} refuses calls signed as {{ or $labels.peer "an unknown peer" }}. See `meshgate audit`.'

      # The gauge moves only on accepted calls, so a clock that jumps shows only in the refusals.
      - alert: MeshgateClockSkew
        expr: |
          max by (node, peer) (abs(meshgate_peer_clock_skew_seconds)) > 15
          or sum by (node, peer) (increase(meshgate_refusals_total{reason="skew"}[5m])) > 3
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The clocks of {{ $labels.node }} and {{ $labels.peer }} differ. Past 30 s, calls are refused."

      - alert: MeshgateConfigBroken
        expr: max by (node) (meshgate_config_broken) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "An edit at {{ $labels.node }} is not in force, and would stop a restart. Run `meshgate check` there."

      - alert: MeshgateStateDown
        expr: min by (node) (meshgate_state_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A process of {{ $labels.node }} cannot use its store, and refuses signed calls. Its log says why."

      # Half as long again as the default `rotate_days`.
      - alert: MeshgateOldKey
        expr: max by (node, peer) (meshgate_key_age_seconds) > 45 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A key of {{ $labels.node }} for {{ $labels.peer }} is over 45 days old. Run `meshgate peer rotate {{ $labels.peer }}` there."

      - alert: MeshgateFollowerBehind
        expr: max by (node, base) (meshgate_replica_lag_seconds) > 60
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A follower of {{ $labels.node }} has an old copy of {{ $labels.base }}. Its log says why."

      - alert: MeshgateFollowerRules
        expr: max by (node, base) (meshgate_replica_rules_differ) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A follower of {{ $labels.node }} withholds {{ $labels.base }} from some callers. Give it the leader's policies."
