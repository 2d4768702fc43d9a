// One camera: its preview, its commands, its permits, and the zone editor.

import {
  createCommandButton,
  createEnableButton,
  createEndPermitButton,
  createEndWalkTestButton,
  createWalkTestButton,
} from "./commands.js";
import { h, setBadge, setEnabled, setText } from "./dom.js";
import {
  formatCameraState,
  formatFaultReason,
  formatSentence,
  formatTime,
  joinParts,
} from "./format.js";
import { createPreview } from "./preview.js";
import { createRegionEditor } from "./region_editor.js";
import { findCamera, getCameraName, hasRole } from "./session.js";
import { createStableList } from "./stable_list.js";

function createCommandPanel(cameraId) {
  const name = getCameraName(cameraId);
  const enableButton = createEnableButton(cameraId);
  const endWalkTestButton = createEndWalkTestButton(cameraId);
  const buttons = [
    createCommandButton({
      cameraId,
      label: "Disable",
      command: "disable",
      resultText: "disabled",
      title: `Disable ${name}?`,
      text: "It raises no alarm for this long, and the panel shows a fault.",
      hasDuration: true,
    }),
    enableButton,
    createCommandButton({
      cameraId,
      label: "Test",
      command: "test",
      resultText: "test event sent",
    }),
    createCommandButton({
      cameraId,
      label: "Live test",
      command: "test live",
      resultText: "live test started",
      title: `Send a live test from ${name}?`,
      text: "The panel receives a fire alarm for 10 s, and may sound it or call the fire service.",
      role: "installer",
    }),
    createWalkTestButton(cameraId),
    endWalkTestButton,
    createCommandButton({
      cameraId,
      label: "Accept view",
      command: "accept_view",
      resultText: "view accepted",
      title: `Accept the view of ${name}?`,
      text: "The current image becomes the reference view. Check that the zones and masks still fit.",
      role: "installer",
    }),
  ];

  function update(camera) {
    setEnabled(enableButton, camera.disabled);
    setEnabled(endWalkTestButton, Boolean(camera.walk_test_until));
  }
  return {
    element: h("section.card", h("h2", "Commands"), h("div.command-grid", buttons)),
    update,
  };
}

function createPermitRow({ cameraId, maskName }) {
  const status = h("p.muted");
  const endButton = createEndPermitButton(cameraId, maskName);
  const startButton = createCommandButton({
    cameraId,
    label: "Start permit",
    command: `mask ${maskName}`,
    resultText: `mask ${maskName} is on`,
    title: `Turn on the mask ${maskName} at ${getCameraName(cameraId)}?`,
    text: "A fire inside the mask is silenced or delayed for this long. The rest of the image is still monitored.",
    hasDuration: true,
  });

  function update({ permit, isActive }) {
    const scheduleText = isActive ? "On by its schedule" : "Off";
    setText(
      status,
      permit ? joinParts(`On until ${formatTime(permit.until)}`, permit.reason) : scheduleText,
    );
    setEnabled(endButton, Boolean(permit));
  }
  return {
    element: h(
      "div.permit",
      h("strong", maskName),
      h("div.command-grid", startButton, endButton),
      status,
    ),
    update,
  };
}

function createPermitPanel(cameraId) {
  const list = h("div.permits");
  const renderRows = createStableList(list, createPermitRow);
  const element = h("section.card", h("h2", "Hot-work permits"), list);

  function update(camera) {
    element.hidden = !camera.scheduled_masks.length;
    renderRows(
      camera.scheduled_masks.map((maskName) => [
        maskName,
        {
          cameraId,
          maskName,
          permit: camera.permits.find(({ mask }) => mask === maskName),
          isActive: camera.active_masks.includes(maskName),
        },
      ]),
    );
  }
  return { element, update };
}

function describeCamera(camera) {
  if (camera.state === "fault")
    return joinParts(formatFaultReason(camera.fault_reason), formatSentence(camera.fault_detail));
  return joinParts(
    camera.name && camera.id,
    camera.group,
    camera.hazards.length && `detects ${camera.hazards.join(" and ")}`,
    camera.standby_for && `standby for ${camera.standby_for}`,
    ...camera.active_profiles.map((profile) => `profile ${profile}`),
    camera.infrared && "infrared",
    camera.engine && `${camera.engine} on ${camera.provider?.replace("ExecutionProvider", "")}`,
  );
}

/** Returns the {box, hazard} of a link made by buildMaskLink(), or null. */
function parseMaskProposal(query) {
  const box = query.get("box")?.split(",").map(Number);
  if (box?.length !== 4 || !box.every(Number.isFinite)) return null;
  // Otherwise each reload, and Back, would add the mask again.
  history.replaceState(null, "", location.hash.split("?")[0]);
  return { box, hazard: query.get("hazard") === "smoke" ? "smoke" : "flame" };
}

export function createCameraPage(cameraId, query) {
  if (!findCamera(cameraId))
    return { element: h("p.empty", `This node has no camera "${cameraId}".`), update() {} };
  const [heading, badge, detail] = [h("h1"), h("span.badge"), h("p.muted")];
  const preview = createPreview(cameraId);
  const editor = createRegionEditor(cameraId, preview, parseMaskProposal(query));
  const panels = hasRole("operator")
    ? [createCommandPanel(cameraId), createPermitPanel(cameraId)]
    : [];
  const element = h(
    "section.camera",
    h("div.camera-title", heading, badge, detail),
    h("div.stage", preview.element, editor.toolbar),
    h("div.editor", editor.panel),
    h(
      "div.panels",
      panels.map((panel) => panel.element),
    ),
  );
  let lastReloadId;

  function update(state) {
    const camera = findCamera(cameraId);
    if (!camera) return location.replace("#");
    setText(heading, camera.name ?? cameraId);
    setBadge(badge, camera.state, formatCameraState(camera));
    setText(detail, describeCamera(camera));
    for (const part of [preview, editor, ...panels]) part.update(camera);
    if (lastReloadId !== undefined && lastReloadId !== state.last_reload) editor.refresh();
    lastReloadId = state.last_reload;
  }
  return { element, update, dispose: editor.dispose };
}
