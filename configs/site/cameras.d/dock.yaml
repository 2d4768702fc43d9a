# Every setting of a camera. The file's name is the camera's id.
name: Loading dock                    # the name that people see
url: rtsp://192.0.2.11/stream1
substream: rtsp://192.0.2.11/stream2  # analyzed while idle; url verifies candidates
user: viewer
password: 'p@ss#word'                 # or {credential: NAME}, {file: PATH}, {env: NAME}
transport: tcp                        # or udp
decoder: auto                         # auto, cpu, nvdec
# ca_file: cameras-ca.pem             # for rtsps://
rotate: 0                             # 90, 180, 270: clockwise, to make the image upright
group: hall-a                         # the panel's fire zone
mode: protect                         # monitor records would-be alarms, and drives no output
sensitivity: normal                   # low, normal, high, or by hazard: {smoke: low}
hazards: [flame, smoke]
engine: auto                          # auto, detector, asvm
# clear_after: 10m                    # without it, an alarm stands until it is reset
# standby_for: plant-b                # opened only while plant-b does not monitor it
modbus_address: 2

profiles:
  shift:
    schedule: mon-fri 06:00-22:00 except holidays
    sensitivity: {smoke: low}

# Vertices are [x, y], in fractions of the image from its top left.
zones:
  racks:
    polygon: [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]
masks:
  welding-bay:
    polygon: [[0.7, 0.5], [1, 0.5], [1, 1], [0.7, 1]]
    delay: 2m                         # delays alarms here; without a delay it suppresses them
    schedule: mon-fri 07:00-17:30     # never: only under a permit
