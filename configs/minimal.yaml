# A whole, working configuration. Check it with: firewatchd check -c FILE
node: plant-a
state_dir: /var/lib/firewatchd
mqtt:
  url: mqtt://127.0.0.1:1883      # mqtts:// for TLS
cameras:
  dock:
    url: rtsp://127.0.0.1:8554/dock
