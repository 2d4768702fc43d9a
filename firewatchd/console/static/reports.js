// The Reports page: what monitor-only cameras would have raised, and the walk test's record.

import { createLoader, createRefresher, getJson } from "./api.js";
import { createEndWalkTestButton, createWalkTestButton } from "./commands.js";
import { createBadge, createOptions, h, setChildren, setEnabled, setText } from "./dom.js";
import { createEvidenceButton } from "./evidence.js";
import { createFilterFields } from "./filters.js";
import {
  capitalize,
  formatDateTime,
  formatDuration,
  formatFaultReason,
  formatTime,
  joinParts,
} from "./format.js";
import { getCameraName } from "./session.js";
import { createStableList } from "./stable_list.js";

const POLL_SECONDS = 5;
const PERIOD_OPTIONS = [
  ["", "Last 24 hours"],
  ["168", "Last 7 days"],
  ["720", "Last 30 days"],
];
const COUNTERS = { candidates: "Candidates", prealarms: "Pre-alarms", alarms: "Would-be alarms" };
const RESULT_STATES = { detected: "normal", "not detected": "fault", "not tested": "starting" };
const EVENT_LABELS = {
  monitor_candidate: "Candidate",
  monitor_prealarm: "Pre-alarm",
  monitor_alarm: "Would-be alarm",
};

function createMonitorCard({ camera }) {
  const [hours, counters, thumbnails] = [h("span.muted"), h("dl.counters"), h("div.thumbnails")];
  const renderThumbnails = createStableList(thumbnails, ({ id, type, ts }) => ({
    element: createEvidenceButton(id, `${EVENT_LABELS[type]}\n${formatTime(ts)}`),
  }));
  let renderedReport = null;

  function update(report) {
    renderThumbnails(report.events.map((event) => [event.id, event]));
    if (report === renderedReport) return;
    renderedReport = report;
    setText(hours, `Monitored for ${formatDuration(report.hours * 3600)}`);
    setChildren(
      counters,
      Object.entries(COUNTERS).map(([key, label]) =>
        h(
          "div",
          h("dt", label),
          h("dd", String(report[key])),
          h("dd.muted", `${report[`${key}_per_hour`]?.toFixed(2) ?? "–"} per hour`),
        ),
      ),
    );
  }
  return {
    element: h(
      "article.card",
      h("div.title-row", h("h3", getCameraName(camera)), hours),
      counters,
      thumbnails,
    ),
    update,
  };
}

function createWalkTestRow({ camera }) {
  const [text, thumbnail] = [h("div.row-text"), h("div")];
  let renderedRecord = null;
  let evidenceId;

  function update(record) {
    if (record === renderedRecord) return;
    renderedRecord = record;
    const firstId = record.events.find((event) => event.snapshot)?.id;
    if (firstId !== evidenceId)
      setChildren(thumbnail, firstId && createEvidenceButton(firstId, "Evidence"));
    evidenceId = firstId;
    const isWaiting = record.result === "not detected" && !record.ended;
    const lines = record.events.map(({ type, ts, hazard, zone, reason }) =>
      h(
        "p",
        joinParts(
          type === "fault" ? formatFaultReason(reason) : capitalize(hazard),
          zone && `zone ${zone}`,
          formatTime(ts, record.started),
        ),
      ),
    );
    setChildren(
      text,
      h("time.muted", record.started && formatDateTime(record.started)),
      isWaiting
        ? createBadge("starting", "Awaits a test fire")
        : createBadge(RESULT_STATES[record.result], capitalize(record.result)),
      h("strong", getCameraName(camera)),
      h("div.row-detail", lines),
    );
  }
  return { element: h("li", text, thumbnail), update };
}

export function createReportsPage(_, query) {
  const [monitorList, walkTestList] = [h("div.samples"), h("ol.history")];
  const [monitorFooter, walkTestFooter] = [h("p.empty"), h("p.empty")];
  const renderMonitorCards = createStableList(monitorList, createMonitorCard);
  const renderWalkTestRows = createStableList(walkTestList, createWalkTestRow);
  const endButton = createEndWalkTestButton(null);
  let [reports, records] = [[], []];

  const fetchReports = () =>
    Promise.all([
      getJson("api/monitor_report", { hours: query.get("hours") ?? 24 }),
      getJson("api/walk_test"),
    ]);
  const load = createLoader(
    fetchReports,
    (results) => {
      [reports, records] = results;
      if (!records.some((record) => record.started)) records = [];
      setText(monitorFooter, reports.length ? "" : 'No camera had "mode: monitor" in this period.');
      setText(walkTestFooter, records.length ? "" : "No walk test has been made.");
      render();
    },
    (message) => setText(monitorFooter, message),
  );
  const refresh = createRefresher(load, POLL_SECONDS);

  function render() {
    renderMonitorCards(reports.map((report) => [report.camera, report]));
    renderWalkTestRows(records.map((record) => [record.camera, record]));
  }

  function update(state) {
    refresh(state);
    if (endButton)
      setEnabled(
        endButton,
        state.cameras.some((camera) => camera.walk_test_until),
      );
    render();
  }

  const filters = createFilterFields(
    query,
    { hours: ["Period", h("select", createOptions(PERIOD_OPTIONS))] },
    load,
  );
  const element = h(
    "section.page",
    h("div.title-row", h("h1", "Reports"), h("div.actions", createWalkTestButton(null), endButton)),
    h(
      "div.title-row",
      h("div", h("h2", "Monitor-only cameras"), h("p.muted", "What they would have raised.")),
      filters,
    ),
    monitorList,
    monitorFooter,
    h("div", h("h2", "Walk test"), h("p.muted", "Each camera's latest test.")),
    walkTestList,
    walkTestFooter,
  );
  return { element, update };
}
