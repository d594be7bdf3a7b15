# promtool test rules compose/prometheus/alerts.test.yml
# In each test alice's alert must fire, and bob, who comes close, must have none.
rule_files: [alerts.yml]
tests:
  - name: a node is down when all its processes are
    interval: 1m
    input_series:
      - {series: 'up{job="meshgate", node="alice", instance="1"}', values: 1x4 0x5}
      - {series: 'up{job="meshgate", node="bob", instance="1"}', values: 0x10}
      - {series: 'up{job="meshgate", node="bob", instance="2"}', values: 1x10}
      - {series: 'up{job="other", node="carol"}', values: 0x10}
    alert_rule_test:
      - {alertname: MeshgateNodeDown, eval_time: 5m}
      - alertname: MeshgateNodeDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {node: alice, severity: critical}
            exp_annotations: {summary: "alice cannot be scraped. Check that it runs, and the monitor token."}

  - name: a peer is down for longer than a restart, and two processes raise one alert
    interval: 1m
    input_series:
      - {series: 'meshgate_peer_up{node="alice", peer="carol", instance="1"}', values: 1x4 0x3 1x2}
      - {series: 'meshgate_peer_up{node="alice", peer="carol", instance="2"}', values: 1x4 0x3 1x2}
      - {series: 'meshgate_peer_up{node="bob", peer="carol"}', values: 1x6 0 1x3}
    alert_rule_test:
      - {alertname: MeshgatePeerDown, eval_time: 6m}
      - alertname: MeshgatePeerDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {node: alice, peer: carol, severity: warning}
            exp_annotations: {summary: alice cannot reach carol. Run `meshgate peer ping carol` there.}
      - {alertname: MeshgatePeerDown, eval_time: 9m}

  - name: partial answers count by their share, but not one alone on a quiet node
    interval: 1m
    input_series:
      - {series: 'meshgate_calls_total{node="alice", tool="federated_search", outcome="ok"}', values: 0+30x20}
      - {series: 'meshgate_calls_total{node="alice", tool="federated_search", outcome="partial"}', values: 0x5 10+10x14}
      - {series: 'meshgate_calls_total{node="bob", tool="federated_search", outcome="ok"}', values: 0+95x20}
      - {series: 'meshgate_calls_total{node="bob", tool="federated_search", outcome="partial"}', values: 0+5x20}
      - {series: 'meshgate_calls_total{node="carol", tool="federated_search", outcome="partial"}', values: 0+0.25x20}
    alert_rule_test:
      - {alertname: MeshgatePartialAnswers, eval_time: 8m}
      - alertname: MeshgatePartialAnswers
        eval_time: 20m
        exp_alerts:
          - exp_labels: {node: alice, severity: warning}
            exp_annotations: {summary: 25% of searches at alice miss a source.}

  - name: signature failures count, but not a rotation's or other refusals
    interval: 1m
    input_series:
      - {series: 'meshgate_refusals_total{node="alice", peer="carol", reason="signature"}', values: 0x5 20+20x4}
      - {series: 'meshgate_refusals_total{node="alice", reason="unknown_kid"}', values: 0x5 20+20x4}
      - {series: 'meshgate_refusals_total{node="bob", peer="carol", reason="signature"}', values: 0x7 2x2}
      - {series: 'meshgate_refusals_total{node="bob", reason="token"}', values: 0+20x10}
    alert_rule_test:
      - {alertname: MeshgateSignatureFailures, eval_time: 5m}
      - alertname: MeshgateSignatureFailures
        eval_time: 10m
        exp_alerts:
          - exp_labels: {node: alice, peer: carol, severity: warning}
            exp_annotations: {summary: alice refuses calls signed as carol. See `meshgate audit`.}
          - exp_labels: {node: alice, severity: warning}
            exp_annotations: {summary: alice refuses calls signed as an unknown peer. See `meshgate audit`.}

  - name: a clock that drifts behind, and one that jumps past the limit
    interval: 1m
    input_series:
      - {series: 'meshgate_peer_clock_skew_seconds{node="alice", peer="carol"}', values: 0-3x10}
      - {series: 'meshgate_peer_clock_skew_seconds{node="alice", peer="dave"}', values: 0x10}
      - {series: 'meshgate_refusals_total{node="alice", peer="dave", reason="skew"}', values: 0x5 20+20x4}
      - {series: 'meshgate_peer_clock_skew_seconds{node="bob", peer="carol"}', values: 14x10}
    alert_rule_test:
      - {alertname: MeshgateClockSkew, eval_time: 5m}
      - alertname: MeshgateClockSkew
        eval_time: 10m
        exp_alerts:
          - exp_labels: {node: alice, peer: carol, severity: warning}
            exp_annotations: {summary: "The clocks of alice and carol differ. Past 30 s, calls are refused."}
          - exp_labels: {node: alice, peer: dave, severity: warning}
            exp_annotations: {summary: "The clocks of alice and dave differ. Past 30 s, calls are refused."}

  - name: a broken config that stays, but not a slip that is mended
    interval: 1m
    input_series:
      - {series: 'meshgate_config_broken{node="alice"}', values: 0 0 1 1 0}
      - {series: 'meshgate_config_broken{node="bob"}', values: 0 0 0 1 0}
    alert_rule_test:
      - alertname: MeshgateConfigBroken
        eval_time: 3m
        exp_alerts:
          - exp_labels: {node: alice, severity: critical}
            exp_annotations: {summary: "An edit at alice is not in force, and would stop a restart. Run `meshgate check` there."}
      - {alertname: MeshgateConfigBroken, eval_time: 4m}

  - name: a store that stays out of one replica's reach, but not one that restarts
    interval: 1m
    input_series:
      - {series: 'meshgate_state_up{node="alice", instance="1"}', values: 1 1 0 0 1}
      - {series: 'meshgate_state_up{node="alice", instance="2"}', values: 1x4}
      - {series: 'meshgate_state_up{node="bob"}', values: 1 1 1 0 1}
    alert_rule_test:
      - alertname: MeshgateStateDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {node: alice, severity: critical}
            exp_annotations: {summary: "A process of alice cannot use its store, and refuses signed calls. Its log says why."}
      - {alertname: MeshgateStateDown, eval_time: 4m}

  - name: a key of 46 days until it is rotated, but not one of 44
    interval: 1m
    input_series:
      - {series: 'meshgate_key_age_seconds{node="alice", peer="carol", direction="inbound"}', values: 3974400+60x10 0}
      - {series: 'meshgate_key_age_seconds{node="alice", peer="carol", direction="outbound"}', values: 0+60x11}
      - {series: 'meshgate_key_age_seconds{node="bob", peer="carol", direction="inbound"}', values: 3801600+60x11}
    alert_rule_test:
      - alertname: MeshgateOldKey
        eval_time: 10m
        exp_alerts:
          - exp_labels: {node: alice, peer: carol, severity: warning}
            exp_annotations: {summary: A key of alice for carol is over 45 days old. Run `meshgate peer rotate carol` there.}
      - {alertname: MeshgateOldKey, eval_time: 11m}

  - name: one follower that stays behind, but not one that waits out a restart
    interval: 1m
    input_series:
      - {series: 'meshgate_replica_lag_seconds{node="alice", base="kb", instance="1"}', values: 1+60x5}
      - {series: 'meshgate_replica_lag_seconds{node="alice", base="kb", instance="2"}', values: 1x5}
      - {series: 'meshgate_replica_lag_seconds{node="bob", base="kb"}', values: 1 1 1 61 1 1}
    alert_rule_test:
      - {alertname: MeshgateFollowerBehind, eval_time: 2m}
      - alertname: MeshgateFollowerBehind
        eval_time: 3m
        exp_alerts:
          - exp_labels: {node: alice, base: kb, severity: warning}
            exp_annotations: {summary: A follower of alice has an old copy of kb. Its log says why.}

  - name: rules that stay apart, but not an edit that is on its way to all
    interval: 1m
    input_series:
      - {series: 'meshgate_replica_rules_differ{node="alice", base="kb"}', values: 0 0 1 1 0}
      - {series: 'meshgate_replica_rules_differ{node="bob", base="kb"}', values: 0 0 0 1 0}
    alert_rule_test:
      - alertname: MeshgateFollowerRules
        eval_time: 3m
        exp_alerts:
          - exp_labels: {node: alice, base: kb, severity: critical}
            exp_annotations: {summary: "A follower of alice withholds kb from some callers. Give it the leader's policies."}
      - {alertname: MeshgateFollowerRules, eval_time: 4m}
