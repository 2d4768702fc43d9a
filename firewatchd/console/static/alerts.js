// The alert panel: alarms, then faults, then whatever else reduces protection.

import {
  createCommandButton,
  createEnableButton,
  createEndPermitButton,
  createEndWalkTestButton,
  createFalseAlarmButton,
  createResetButton,
} from "./commands.js";
import { getElement, h, setText } from "./dom.js";
import { createEvidenceButton } from "./evidence.js";
import {
  buildCameraLink,
  formatCount,
  formatFaultReason,
  formatSentence,
  formatTime,
  joinParts,
} from "./format.js";
import { session } from "./session.js";
import { createStableList } from "./stable_list.js";
import { listAlarms } from "./status_bar.js";

/** Cameras with these fault reasons get no fault row of their own. */
const SUMMARIZED_REASONS = ["monitor_only", "walk_test", "starting"];

function createAlarmCard(alarm) {
  const [location, acknowledgement] = [h("p.muted"), h("p.muted")];
  const titleText = alarm.peer ? h("span") : h("a", { href: buildCameraLink(alarm.id) });
  const heading = h("h2", titleText);
  const summary = h("div.alarm-text", location, acknowledgement);
  const element = alarm.peer
    ? h(
        "article.alarm",
        heading,
        summary,
        h("p.muted", `Acknowledge and reset it on the console of ${alarm.peer}.`),
      )
    : h(
        "article.alarm",
        heading,
        createEvidenceButton(alarm.alarm_id, "Play clip"),
        summary,
        h(
          "div.actions",
          createResetButton(alarm.id, alarm.alarm_id),
          createFalseAlarmButton(alarm.id, alarm.alarm_id),
        ),
      );

  function update({
    title,
    alarm_since: since,
    zone,
    group,
    acknowledged,
    acknowledged_by: sender,
  }) {
    setText(titleText, title);
    setText(location, joinParts(since && formatTime(since), zone && `zone ${zone}`, group));
    setText(acknowledgement, acknowledged ? `Acknowledged by ${sender}` : "Not acknowledged");
    for (const line of [heading, location, acknowledgement]) line.title = line.textContent;
  }
  return { element, update };
}

/** `row` is {subject, link?, title, detail?, since?, until?, isNotice?, createAction?}. */
function createFaultRow(row) {
  const subject = row.link ? h("a.subject", { href: row.link }) : h("b.subject");
  const [title, time, detail] = [h("strong"), h("p.muted"), h("p.muted")];
  const element = h(
    row.isNotice ? "article.fault.informational" : "article.fault",
    h("div.title-row", subject, row.createAction?.()),
    title,
    detail,
    time,
  );

  function update(latest) {
    setText(subject, latest.subject);
    setText(title, latest.title);
    setText(detail, formatSentence(latest.detail));
    setText(
      time,
      joinParts(
        latest.since && `Since ${formatTime(latest.since)}`,
        latest.until && `Until ${formatTime(latest.until)}`,
      ),
    );
  }
  return { element, update };
}

const createJournalResetButton = () =>
  createCommandButton({
    cameraId: null,
    label: "Reset the node",
    command: "reset",
    resultText: "reset",
    title: `Reset the node ${session.state.name}?`,
    text: "Check the whole site first. This also resets every alarm on this node.",
  });

function* listNodeRows({ name, faults, peers, destinations }) {
  for (const { reason, detail, since } of faults) {
    const createAction = reason === "journal_lost" ? createJournalResetButton : null;
    yield {
      key: ["node", reason],
      subject: name,
      title: formatFaultReason(reason),
      detail,
      since,
      createAction,
    };
  }
  for (const { node, since } of peers.filter((peer) => peer.state === "lost")) {
    const detail = "Only cameras with a standby are monitored.";
    yield { key: ["peer", node], subject: node, title: "The peer node is lost", detail, since };
  }
  for (const {
    name: subject,
    failing_since: since,
    error,
    pending_count: pendingCount,
  } of destinations) {
    const detail = joinParts(error, `${formatCount(pendingCount, "event")} queued`);
    if (since)
      yield {
        key: ["destination", subject],
        subject,
        title: "Notifications are not delivered",
        detail,
        since,
      };
  }
}

function* listCameraRows({ cameras }) {
  for (const camera of cameras) {
    const common = {
      subject: camera.name ?? camera.id,
      link: buildCameraLink(camera.id),
      since: camera.fault_since,
    };
    if (camera.disabled) {
      const [detail, until] = [camera.disabled_reason, camera.disabled_until];
      const createAction = () => createEnableButton(camera.id);
      yield {
        ...common,
        key: ["disabled", camera.id],
        title: "Disabled: it raises no alarm",
        detail,
        until,
        createAction,
      };
    } else if (camera.fault && !SUMMARIZED_REASONS.includes(camera.fault_reason)) {
      yield {
        ...common,
        key: ["fault", camera.id],
        title: formatFaultReason(camera.fault_reason),
        detail: camera.fault_detail,
      };
    }
  }
}

function* listNoticeRows({ name: nodeName, node, cameras }) {
  if (!node.clock_synchronized && cameras.some((camera) => camera.scheduled_masks.length)) {
    const detail = "Schedules are off until it is. Permits still work.";
    yield {
      key: ["clock"],
      isNotice: true,
      subject: nodeName,
      title: "The clock is not synchronized",
      detail,
    };
  }
  const describeCameras = (selected) => ({
    isNotice: true,
    link: "#reports",
    subject:
      selected.length === 1
        ? (selected[0].name ?? selected[0].id)
        : formatCount(selected.length, "camera"),
    since: selected.map((camera) => camera.fault_since).sort()[0],
  });
  const walkTested = cameras.filter((camera) => camera.walk_test_until);
  if (walkTested.length) {
    const until = walkTested
      .map((camera) => camera.walk_test_until)
      .sort()
      .at(-1);
    const createAction = () => createEndWalkTestButton(null);
    yield {
      ...describeCameras(walkTested),
      key: ["walk_test"],
      title: "Walk test: no alarm reaches the panel",
      until,
      createAction,
    };
  }
  const monitorOnly = cameras.filter((camera) => camera.mode === "monitor");
  if (monitorOnly.length) {
    const detail = "Detections are recorded, and raise no alarm.";
    yield {
      ...describeCameras(monitorOnly),
      key: ["monitor"],
      title: "Monitor only: not protecting",
      detail,
    };
  }
  for (const { id, name, permits } of cameras) {
    for (const { mask, until, reason, sender } of permits) {
      const [title, detail] = [`Permit: mask ${mask} is on`, joinParts(reason, sender)];
      const createAction = () => createEndPermitButton(id, mask);
      yield {
        key: ["permit", id, mask],
        isNotice: true,
        subject: name ?? id,
        link: buildCameraLink(id),
        title,
        detail,
        until,
        createAction,
      };
    }
  }
}

const renderList = createStableList(getElement("alerts"), (item) =>
  item.alarm_id ? createAlarmCard(item) : createFaultRow(item),
);

export function renderAlerts(state) {
  const alarms = listAlarms(state).map((alarm) => ({
    ...alarm,
    key: [alarm.peer, alarm.alarm_id],
  }));
  const items = [
    ...alarms,
    ...listNodeRows(state),
    ...listCameraRows(state),
    ...listNoticeRows(state),
  ];
  // An item's buttons depend on the role, so a new role must recreate it.
  renderList(items.map((item) => [JSON.stringify([session.role, item.key]), item]));
  document.querySelector("nav a[href='#alerts']").dataset.count = items.length || "";
}
