// The status bar, which has a fixed size on every page, and the alarm sound.

import { sendCommand } from "./commands.js";
import { createActionButton, delayActivation, getElement, setText, showToast } from "./dom.js";
import { formatCount, formatFaultReason, formatHazards, formatTime, joinParts } from "./format.js";
import { hasRole, session } from "./session.js";
import { isSoundBlocked, playTestSound, setAlarmSound } from "./sound.js";

const soundButton = getElement("sound");
const acknowledgeButton = createActionButton("", acknowledgeAlarms, ".primary");
acknowledgeButton.hidden = true;
getElement("status").append(acknowledgeButton);
soundButton.onclick = playTestSound;
const statusLink = getElement("status").querySelector("a");
statusLink.onclick = () => getElement("alert-panel").scrollTo(0, 0);

/** Keys of alarms that this browser has silenced, where it could not acknowledge them. */
let silencedKeys = new Set();
let soundingAlarms = [];

/** Returns the latched alarms of this node and its peers, oldest first. */
export function listAlarms({ cameras, peers }) {
  const peerCameras = peers.flatMap((peer) =>
    peer.cameras.map((camera) => ({ ...camera, peer: peer.node })),
  );
  return [...cameras, ...peerCameras]
    .filter((camera) => camera.alarm_id)
    .map((camera) => ({
      ...camera,
      key: [camera.alarm_id, camera.flame, camera.smoke, camera.zone].join(),
      title: `${formatHazards(camera)} at ${camera.name ?? camera.id}`,
    }))
    .sort((first, second) => (first.alarm_since ?? "").localeCompare(second.alarm_since ?? ""));
}

const canAcknowledge = (alarm) => !alarm.peer && session.isConnected && hasRole("operator");

async function acknowledgeAlarms() {
  const { remote = [], local = [] } = Object.groupBy(soundingAlarms, (alarm) =>
    canAcknowledge(alarm) ? "remote" : "local",
  );
  for (const alarm of local) silencedKeys.add(alarm.key);
  renderStatusBar(session.state);
  const requests = remote.map((alarm) =>
    sendCommand(alarm.id, `acknowledge ${alarm.alarm_id}`, "acknowledged"),
  );
  showToast((await Promise.all(requests)).join(" ") || "Silenced in this browser only.");
}

function summarizeMonitoring({ node, watching, cameras, faults, peers, destinations }) {
  const listNames = (selected) => selected.map((camera) => camera.name ?? camera.id).join(", ");
  const faulted = cameras.filter((camera) => camera.fault);
  const prealarms = cameras.filter((camera) => camera.prealarm);
  const standbyCount = cameras.filter((camera) => camera.state === "standby").length;
  const permitCount = cameras.flatMap((camera) => camera.permits).length;
  const problems = [
    ...faults.map((fault) => formatFaultReason(fault.reason)),
    ...peers.filter((peer) => peer.state === "lost").map((peer) => `Peer ${peer.node} is lost`),
    destinations.some((destination) => destination.failing_since) &&
      "Notifications are not delivered",
  ].filter(Boolean);
  const faultText =
    faulted.length &&
    `${faulted.length} of ${formatCount(cameras.length, "camera")} not protecting`;

  if (node.alarm) return ["alarm", "Live test", "The panel receives a test alarm."];
  if (prealarms.length)
    return [
      "prealarm",
      `Pre-alarm at ${listNames(prealarms)}`,
      joinParts("Verifying a possible fire", faultText, ...problems),
    ];
  if (node.state === "starting") return ["starting", "Starting", joinParts(faultText, ...problems)];
  if (faulted.length) return ["fault", faultText, joinParts(...problems, listNames(faulted))];
  if (problems.length) return ["fault", problems[0], joinParts(...problems.slice(1))];
  if (node.fault || !watching)
    return ["fault", "Fault", formatFaultReason(node.fault_reason ?? "worker_failed")];
  const detail = joinParts(
    "No alarms or faults",
    standbyCount && `${standbyCount} on standby`,
    permitCount && formatCount(permitCount, "permit"),
  );
  return ["normal", `Monitoring ${formatCount(cameras.length - standbyCount, "camera")}`, detail];
}

/** Returns [severity, headline, detail]. */
function summarizeState(state, alarms) {
  if (!state) return ["fault", "No contact with the daemon", "A fire would not show here."];
  const lostContact =
    !session.isConnected && `No contact with the daemon since ${formatTime(state.time * 1000)}`;
  if (!alarms.length) {
    return lostContact
      ? ["fault", lostContact, "This page is out of date. A fire would not show here."]
      : summarizeMonitoring(state);
  }
  const unacknowledged = alarms.filter((alarm) => !alarm.acknowledged);
  const featured = unacknowledged.at(-1) ?? alarms.at(-1);
  const others = alarms.filter((alarm) => alarm !== featured).map((alarm) => alarm.title);
  const detail = others.length
    ? `${formatCount(alarms.length, "alarm")}. Also: ${others.join(", ")}`
    : joinParts(
        featured.alarm_since && formatTime(featured.alarm_since),
        featured.acknowledged ? "Acknowledged" : "Not acknowledged",
      );
  return ["alarm", featured.title, lostContact || detail];
}

function renderAcknowledgeButton(alarms) {
  const previousKeys = new Set(soundingAlarms.map((alarm) => alarm.key));
  const unacknowledged = alarms.filter((alarm) => !alarm.acknowledged);
  silencedKeys = silencedKeys.intersection(new Set(unacknowledged.map((alarm) => alarm.key)));
  soundingAlarms = unacknowledged.filter((alarm) => !silencedKeys.has(alarm.key));
  if (soundingAlarms.some((alarm) => !previousKeys.has(alarm.key)))
    delayActivation(acknowledgeButton);

  const verb = soundingAlarms.some(canAcknowledge) ? "Acknowledge" : "Silence";
  setText(acknowledgeButton, soundingAlarms.length > 1 ? `${verb} ${soundingAlarms.length}` : verb);
  if (!soundingAlarms.length && document.activeElement === acknowledgeButton) statusLink.focus();
  acknowledgeButton.hidden = !soundingAlarms.length;
}

export function renderStatusBar(state) {
  const alarms = state ? listAlarms(state) : [];
  const [severity, headline, detail] = summarizeState(state, alarms);
  renderAcknowledgeButton(alarms);
  setAlarmSound(soundingAlarms.length > 0);
  getElement("status").dataset.state = severity;
  getElement("status").classList.toggle("sounding", soundingAlarms.length > 0);
  setText(getElement("summary"), headline);
  setText(getElement("summary-detail"), detail);
  setText(soundButton, isSoundBlocked() ? "Turn sound on" : "Test sound");
  soundButton.classList.toggle("blocked", isSoundBlocked());
  document.title = joinParts(alarms.length && "ALARM", headline, state?.name ?? "firewatchd");
}
