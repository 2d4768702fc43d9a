// Commands: their confirmation, their deadline, and the message with their result.

import { postJson } from "./api.js";
import { confirmAction } from "./dialog.js";
import { createActionButton, createField, createOptions, h, showToast } from "./dom.js";
import { getCameraName, getServerTime, hasRole, session } from "./session.js";

/** The daemon rejects a command after this long, which is before the page reports a failure. */
const COMMAND_LIFETIME_MILLISECONDS = 5000;
const RESPONSE_TIMEOUT_MILLISECONDS = 8000;
const DURATION_OPTIONS = [
  ["15m", "15 min"],
  ["30m", "30 min"],
  ["1h", "1 h"],
  ["2h", "2 h"],
  ["4h", "4 h"],
  ["8h", "8 h"],
];

/** Returns the message to show. `cameraId` is null for the whole node. Throws on failure. */
export async function sendCommand(cameraId, command, resultText) {
  const name = cameraId === null ? session.state.name : getCameraName(cameraId);
  const body = {
    camera: cameraId,
    command,
    expires_at: (getServerTime() + COMMAND_LIFETIME_MILLISECONDS) / 1000,
  };
  try {
    const events = await postJson(
      "api/command",
      body,
      AbortSignal.timeout(RESPONSE_TIMEOUT_MILLISECONDS),
    );
    return `${name}: ${events[0].type === "ignored" ? "nothing to do" : resultText}.`;
  } catch (error) {
    const timeoutText = "no response. Unless it has acted already, the command has expired.";
    throw new Error(`${name}: ${error.status ? error.message : timeoutText}`);
  }
}

/**
 * Returns a button that sends `command` after a confirmation, or null if the user lacks `role`.
 * With `hasDuration`, the dialog asks for a duration and a reason, and appends them to `command`.
 */
export function createCommandButton({
  cameraId,
  label,
  command,
  resultText,
  title,
  text,
  hasDuration,
  role = "operator",
  style,
}) {
  if (!hasRole(role)) return null;
  return createActionButton(
    label,
    async () => {
      const duration = h("select", createOptions(DURATION_OPTIONS));
      const reason = h("input", { maxLength: 60, placeholder: "Optional" });
      const fields = hasDuration
        ? [createField("Duration", duration), createField("Reason", reason)]
        : [];
      if (title && !(await confirmAction({ title, text, label, fields }))) return;
      const fullCommand = hasDuration
        ? `${command} ${duration.value} ${reason.value}`.trim()
        : command;
      showToast(await sendCommand(cameraId, fullCommand, resultText));
    },
    style,
  );
}

export const createResetButton = (cameraId, alarmId) =>
  createCommandButton({
    cameraId,
    label: "Reset",
    command: `reset ${alarmId}`,
    resultText: "alarm reset",
    title: `Reset the alarm at ${getCameraName(cameraId)}?`,
    text: "Check the site first. If the camera still detects a fire, it alarms again.",
  });

export const createFalseAlarmButton = (cameraId, alarmId) =>
  createCommandButton({
    cameraId,
    label: "False alarm",
    command: `false_alarm ${alarmId}`,
    resultText: "marked as a false alarm",
    title: `Mark the alarm at ${getCameraName(cameraId)} as false?`,
    text: "This also resets it. The camera learns nothing until an installer approves the sample under Learning.",
  });

export const createEnableButton = (cameraId) =>
  createCommandButton({
    cameraId,
    label: "Enable",
    command: "enable",
    resultText: "enabled",
    title: `Enable ${getCameraName(cameraId)}?`,
    text: "It raises alarms again at once. Check that any hot work has ended.",
  });

export const createEndPermitButton = (cameraId, maskName) =>
  createCommandButton({
    cameraId,
    label: "End permit",
    command: `unmask ${maskName}`,
    resultText: `permit for ${maskName} ended`,
    title: `End the permit for ${maskName} at ${getCameraName(cameraId)}?`,
    text: "A fire in that region raises an alarm again at once.",
  });

const describeTarget = (cameraId) => (cameraId === null ? "all cameras" : getCameraName(cameraId));

export const createWalkTestButton = (cameraId) =>
  createCommandButton({
    cameraId,
    label: "Start walk test",
    command: "walk_test",
    resultText: "walk test started",
    title: `Start a walk test of ${describeTarget(cameraId)}?`,
    text: "Until it ends, a fire is recorded but raises no alarm, and the panel shows a fault.",
    hasDuration: true,
    role: "installer",
  });

export const createEndWalkTestButton = (cameraId) =>
  createCommandButton({
    cameraId,
    label: "End walk test",
    command: "walk_test end",
    resultText: "walk test ended",
    title: `End the walk test of ${describeTarget(cameraId)}?`,
    text: "Alarms reach the panel again at once. Put out any test fire first.",
  });
