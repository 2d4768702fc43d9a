# Every setting of a node. Each file in cameras.d/ is one more camera.
node: plant-a                     # unique on the broker
state_dir: /var/lib/firewatchd    # journal, evidence, reference views, adaptations
timezone: Europe/Berlin           # for schedules and exports
holidays: [jan 1, dec 24..dec 26, "2027-03-29"]
workers: auto                     # analysis processes
model: auto                       # auto, semafire, yolo-mfd, fsdnet, or an ONNX file
accelerator: auto                 # auto, cpu, cuda, tensorrt
log_level: info
# peers: [plant-b]                # nodes that this one supervises

mqtt:
  url: mqtts://broker.example:8883
  user: plant-a
  # password: {credential: mqtt}  # or {file: PATH}, {env: NAME}, or the text in single quotes
  # ca_file: ca.pem               # a private CA; paths are relative to this file
  # cert_file: plant-a.pem        # a client certificate
  # key_file: plant-a.key
  home_assistant: false

console:
  listen: 127.0.0.1:8080          # any other address needs a user and a password
  # user: operator
  # password: {credential: console}
  # hosts: [fire.example.com]     # a DNS name or a proxy that it is opened at

modbus:
  listen: 127.0.0.1:5020          # 0.0.0.0:502 for a panel on the network

# bacnet:
#   listen: 0.0.0.0:47808
#   device_id: 1001

# notifications:
#   - url: ntfys://ntfy.example.com/fire
#     events: [alarm, fault, restore, test]

evidence:
  max_age: 30d
  max_size: 2GB

defaults:                         # any camera keys, for every camera
  sensitivity: normal

cameras:
  gate:
    url: rtsp://192.0.2.10/stream1
    fixed_view: false             # it pans, so a changed view is no fault
    modbus_address: 1
