# Alert rules for a scrape job named firewatchd. They back up the panel, and do not replace it.
groups:
  - name: firewatchd
    rules:
      # The second term holds the last alarm of a node that no longer answers, since the fire may
      # have destroyed it. The third catches an alarm that was reset between two scrapes.
      - alert: FirewatchdAlarm
        expr: |
          (firewatchd_camera_alarm == 1 unless firewatchd_camera_test == 1)
          or (
            (last_over_time(firewatchd_camera_alarm[7d]) == 1
              unless last_over_time(firewatchd_camera_test[7d]) == 1)
            and on (job, instance) last_over_time(firewatchd_alarm[7d]) == 1
            unless on (job, instance) firewatchd_alarm
          )
          or sum without (type) (increase(firewatchd_events_total{type="alarm"}[1m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "Fire alarm on camera {{ $labels.camera }}"
      - alert: FirewatchdDown
        expr: up{job="firewatchd"} == 0 or absent(up{job="firewatchd"})
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "firewatchd does not answer, so its cameras may be unmonitored"
      - alert: FirewatchdStalled
        expr: firewatchd_watching == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The analysis loop makes no progress"
      - alert: FirewatchdNodeFault
        expr: firewatchd_node_fault == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "The node has a fault: {{ $labels.reason }}"
      - alert: FirewatchdCameraFault
        expr: firewatchd_camera_fault == 1 unless firewatchd_camera_disabled == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Camera {{ $labels.camera }} is not monitored"
      - alert: FirewatchdCameraLeftDisabled
        expr: firewatchd_camera_disabled == 1
        for: 9h
        labels: {severity: warning}
        annotations:
          summary: "Camera {{ $labels.camera }} keeps being disabled"
      - alert: FirewatchdCameraFlapping
        expr: increase(firewatchd_events_total{type="fault", camera!=""}[1h]) > 10
        labels: {severity: warning}
        annotations:
          summary: "Camera {{ $labels.camera }} keeps dropping out"
      - alert: FirewatchdPeerLost
        expr: firewatchd_peer_lost == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "Peer {{ $labels.peer }} is lost"
      - alert: FirewatchdNotificationsFailing
        expr: firewatchd_destination_failing == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Delivery to {{ $labels.destination }} keeps failing"
