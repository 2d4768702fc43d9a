// The History page: one row for each incident, or for each journal event, newest first.

import { buildUrl, createLoader, createRefresher, getJson } from "./api.js";
import { createBadge, createOptions, h, setChildren, setOptions, setText } from "./dom.js";
import { createEvidenceButton } from "./evidence.js";
import { createFilterFields } from "./filters.js";
import {
  capitalize,
  formatDateTime,
  formatDuration,
  formatFaultReason,
  formatIdentifier,
  formatPercent,
  formatSentence,
  formatTime,
  getTimeZone,
  joinParts,
} from "./format.js";
import { findCamera, session } from "./session.js";
import { createStableList } from "./stable_list.js";

const MAX_ROWS = 500;
const KIND_OPTIONS = [
  ["", "All incidents"],
  ["alarm", "Alarms"],
  ["fault,outage", "Faults and outages"],
  ["disable,mask,walk_test", "Disables, masks and walk tests"],
  ["monitor_alarm,walk_test_alarm", "Monitor-only and test detections"],
  ["events", "Every journal event"],
];

/** By incident kind: [badge state, badge label]. */
const INCIDENT_BADGES = {
  alarm: ["alarm", "Alarm"],
  monitor_alarm: ["monitor", "Would-be alarm"],
  walk_test_alarm: ["walk_test", "Test detection"],
  fault: ["fault", "Fault"],
  outage: ["fault", "Outage"],
  disable: ["disabled", "Disabled"],
  mask: ["standby", "Mask on"],
  walk_test: ["walk_test", "Walk test"],
};
const INSTANTANEOUS_KINDS = ["monitor_alarm", "walk_test_alarm"];
const EVENT_STATES = {
  escalation: "alarm",
  refused: "fault",
  reload_failed: "fault",
  restore: "normal",
};

const describeDetection = ({ hazard, confidence, zone, description }) =>
  joinParts(
    hazard && capitalize(hazard),
    confidence && formatPercent(confidence),
    zone && `zone ${zone}`,
    description && `looks like ${description}`,
  );

const formatSubject = (record) =>
  record.camera_name ?? findCamera(record.camera)?.name ?? record.camera ?? session.state.name;

function describeEnd({ kind, started, ended, ended_by: sender }) {
  if (INSTANTANEOUS_KINDS.includes(kind)) return null;
  if (!ended) return "Ongoing";
  const duration = formatDuration((new Date(ended) - new Date(started)) / 1000);
  return `${kind === "alarm" ? "Reset" : "Ended"} ${formatTime(ended, started)}, after ${duration}${sender ? `, by ${sender}` : ""}`;
}

function describeIncident(incident) {
  const [state, label] = incident.is_false
    ? ["false", "False alarm"]
    : (INCIDENT_BADGES[incident.kind] ?? ["", formatIdentifier(incident.kind)]);
  const hasFaultReason = ["fault", "outage"].includes(incident.kind) && incident.reason;
  return {
    time: incident.started,
    badge: [state, label],
    subject: formatSubject(incident),
    title: hasFaultReason
      ? formatFaultReason(incident.reason)
      : joinParts(describeDetection(incident), incident.reason),
    lines: [
      joinParts(
        incident.kind !== "outage" && formatSentence(incident.detail),
        incident.started_by && `By ${incident.started_by}`,
      ),
      incident.acknowledged_at &&
        `Acknowledged ${formatTime(incident.acknowledged_at, incident.started)} by ${incident.acknowledged_by}`,
      describeEnd(incident),
    ],
    evidenceId: incident.evidence_ids[0],
  };
}

const describeEvent = (event) => ({
  time: event.ts,
  badge: [EVENT_STATES[event.type] ?? event.type, formatIdentifier(event.type)],
  subject: formatSubject(event),
  title: joinParts(
    describeDetection(event),
    event.reason && formatFaultReason(event.reason),
    event.mask,
    event.profile,
    event.peer,
    event.live && "Live",
  ),
  lines: [
    formatSentence(event.detail),
    joinParts(
      event.until && `Until ${formatTime(event.until, event.ts)}`,
      event.sender && `By ${event.sender}`,
    ),
  ],
  evidenceId: event.snapshot && event.id,
});

function createRow(initialRow) {
  const text = h("div.row-text");
  const element = h(
    "li",
    text,
    initialRow.evidenceId && createEvidenceButton(initialRow.evidenceId, "Evidence"),
  );
  let renderedRow = null;

  function update(row) {
    if (row === renderedRow) return;
    renderedRow = row;
    setChildren(
      text,
      h("time.muted", formatDateTime(row.time)),
      createBadge(...row.badge),
      h("strong", row.subject),
      h(
        "div.row-detail",
        h("p", row.title),
        row.lines.map((line) => line && h("p.muted", line)),
      ),
    );
  }
  return { element, update };
}

export function createHistoryPage(_, query) {
  const cameraSelect = h("select");
  const exportLink = h("a.button", "Export CSV");
  const [list, footer] = [h("ol.history"), h("p.empty")];
  const renderRows = createStableList(list, createRow);
  let entries = [];

  async function fetchRows() {
    const isEventView = query.get("kind") === "events";
    const path = isEventView ? "api/events" : "api/incidents";
    const parameters = [...query].filter(([name]) => ["camera", "from", "to"].includes(name));
    if (!isEventView)
      parameters.push(...(query.get("kind")?.split(",") ?? []).map((kind) => ["kind", kind]));
    parameters.push(["timezone", getTimeZone()]);
    exportLink.href = buildUrl(`${path}.csv`, parameters);
    const [records, cameraIds] = await Promise.all([
      getJson(path, parameters),
      getJson("api/cameras"),
    ]);
    const describe = isEventView ? describeEvent : describeIncident;
    return { cameraIds, rows: records.map((record) => [`${path}/${record.id}`, describe(record)]) };
  }

  function showRows({ cameraIds, rows }) {
    const selectedId = query.get("camera") ?? "";
    const ids = new Set([...cameraIds, selectedId].filter(Boolean));
    const formatOption = (id) => [
      id,
      findCamera(id) ? (findCamera(id).name ?? id) : `${id} (renamed or removed)`,
    ];
    setOptions(cameraSelect, [["", "All cameras"], ...[...ids].map(formatOption)], selectedId);
    renderRows((entries = rows));
    const truncationText = rows.length < MAX_ROWS ? "" : "Older rows are in the export.";
    setText(footer, rows.length ? truncationText : "Nothing matches these filters.");
  }

  const load = createLoader(fetchRows, showRows, (message) => setText(footer, message));
  const refresh = createRefresher(load);
  const filters = createFilterFields(
    query,
    {
      kind: ["Show", h("select", createOptions(KIND_OPTIONS))],
      camera: ["Camera", cameraSelect],
      from: ["From", h("input", { type: "date" })],
      to: ["To", h("input", { type: "date" })],
    },
    load,
  );

  function update(state) {
    refresh(state);
    renderRows(entries);
  }

  const titleRow = h(
    "div.title-row",
    h("div", h("h1", "History"), h("p.muted", `Times are in ${getTimeZone()}.`)),
    exportLink,
  );
  return { element: h("section.page", titleRow, h("div.filters", filters), list, footer), update };
}
