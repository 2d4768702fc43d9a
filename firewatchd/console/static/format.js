// Display text for the daemon's identifiers, numbers and times.

import { getServerTime, session } from "./session.js";

const STATE_LABELS = {
  alarm: "Alarm",
  prealarm: "Pre-alarm",
  fault: "Fault",
  disabled: "Disabled",
  starting: "Starting",
  standby: "Standby",
  monitor: "Not protecting",
  walk_test: "Walk test",
  normal: "Monitoring",
};

const FAULT_LABELS = {
  no_frames: "No video",
  login_refused: "The camera rejects its password",
  stream_delayed: "The video is delayed",
  stream_mismatch: "The substream shows another camera",
  frozen: "The image is frozen",
  covered: "The lens is covered",
  too_dark: "The image is too dark",
  dazzled: "The image is overexposed",
  defocused: "The image is out of focus",
  turned: "The camera has been moved",
  masked: "Not monitored: a mask covers the image",
  hazard_unsupported: "A hazard cannot be detected",
  overload: "The node is overloaded",
  model_failed: "The detection model has failed",
  worker_failed: "Video analysis has stopped",
  invalid_config: "The configuration has an error",
  removed: "Removed from the configuration",
  monitor_only: "Monitor only",
  broker: "No connection to the MQTT broker",
  no_echo: "The MQTT broker drops this node's messages",
  duplicate_node: "Another node has this name",
  disk: "The disk cannot be written",
  journal_lost: "The alarm journal was lost",
  modbus: "The Modbus output has failed",
  bacnet: "The BACnet output has failed",
  crash: "The daemon crashed, or the machine lost power",
  stopped: "The daemon was stopped",
};

const DURATION_UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
];

export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const formatIdentifier = (identifier) => capitalize(identifier.replaceAll("_", " "));

export function formatCameraState({ state, test, fault_reason: faultReason }) {
  if (test) return "Live test";
  if (state === "fault" && faultReason === "masked") return "Masked";
  return STATE_LABELS[state] ?? formatIdentifier(state);
}

export const formatFaultReason = (reason) => FAULT_LABELS[reason] ?? formatIdentifier(reason);

/** Capitalizes `detail` unless it starts with a path or another identifier. */
export const formatSentence = (detail) => (detail ?? "").replace(/^[a-z]+ /, capitalize);

export const formatPercent = (fraction) => `${Math.round(fraction * 100)}%`;

export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export const joinParts = (...parts) => parts.filter(Boolean).join(" · ");

export const formatHazards = (camera) =>
  capitalize(["flame", "smoke"].filter((hazard) => camera[hazard]).join(" and ") || "fire");

/** Returns the two most significant units, such as "2 h 5 min". */
export function formatDuration(seconds) {
  let remainder = Math.max(0, Math.round(seconds));
  const firstIndex = DURATION_UNITS.findIndex(([, size]) => remainder >= size || size === 1);
  return DURATION_UNITS.slice(firstIndex, firstIndex + 2)
    .flatMap(([unit, size], index) => {
      const count = Math.floor(remainder / size);
      remainder %= size;
      return count || index === 0 ? `${count} ${unit}` : [];
    })
    .join(" ");
}

/** The node's configured `timezone`, or else the browser's. */
export const getTimeZone = () => session.state?.timezone ?? browserTimeZone;

const browserTimeZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
const formatters = new Map();

function formatInTimeZone(time, options) {
  const key = JSON.stringify([getTimeZone(), options]);
  if (!formatters.has(key))
    formatters.set(key, new Intl.DateTimeFormat([], { ...options, timeZone: getTimeZone() }));
  return formatters.get(key).format(new Date(time));
}

const formatDate = (time) => formatInTimeZone(time, { dateStyle: "medium" });

export const formatDateTime = (time) =>
  formatInTimeZone(time, { dateStyle: "medium", timeStyle: "medium" });

/** Omits the date if it is that of `reference`, which defaults to the daemon's present. */
export const formatTime = (time, reference = getServerTime()) =>
  formatDate(time) === formatDate(reference)
    ? formatInTimeZone(time, { timeStyle: "medium" })
    : formatDateTime(time);

export const buildCameraLink = (cameraId) => `#camera/${encodeURIComponent(cameraId)}`;

/** Links to the zone editor with a new mask around `box` (xyxy fractions). */
export const buildMaskLink = (cameraId, box, hazard) =>
  `${buildCameraLink(cameraId)}?${new URLSearchParams({ box: box.map((value) => value.toFixed(3)), hazard })}`;
