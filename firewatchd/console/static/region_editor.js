// The zone editor: draws, selects and edits a camera's zones and masks.

import { postJson } from "./api.js";
import { confirmAction } from "./dialog.js";
import {
  createActionButton,
  createButton,
  h,
  setChildren,
  setEnabled,
  setText,
  showToast,
} from "./dom.js";
import { MIN_VERTICES, clampFraction, createPolygonLayer } from "./polygon_layer.js";
import { REGION_NOUNS, getRegionDraft } from "./region_draft.js";
import { ALL_HAZARDS, createRegionForm } from "./region_form.js";
import { findCamera, getCameraName, hasRole } from "./session.js";
import { enableZoom } from "./zoom.js";

const DEFAULT_BOX = [0.4, 0.4, 0.6, 0.6];
/** A mask proposed for a false alarm extends beyond its box by this fraction of the box's size. */
const PROPOSAL_MARGIN = 0.25;
const PROPOSAL_DELAY = "30s";

const HINTS = matchMedia("(pointer: coarse)").matches
  ? {
      idle: "Pinch to zoom, and drag to pan.",
      drawing: "Tap each corner. Pinch to zoom, and drag to pan.",
      editing: "Drag a point to move it. Tap a small dot to add a point.",
    }
  : {
      idle: "Zoom in, then drag to pan.",
      drawing: "Click each corner. The wheel zooms, a drag pans, and Escape cancels.",
      editing: "Drag a point, or move it with the arrow keys. A small dot adds a point.",
    };

const boxToPolygon = ([x1, y1, x2, y2]) =>
  [
    [x1, y1],
    [x2, y1],
    [x2, y2],
    [x1, y2],
  ].map((vertex) => vertex.map(clampFraction));

/**
 * `proposal` is null, or a false alarm's {box: xyxy fractions, hazard}, which starts a new mask.
 * Returns {panel, toolbar, refresh(), update(), dispose()}.
 */
export function createRegionEditor(cameraId, preview, proposal) {
  const draft = getRegionDraft(cameraId);
  const canEdit = hasRole("installer");
  let selected = null;
  let isDrawing = false;

  const isInactive = ({ kind, savedName }) => {
    const camera = findCamera(cameraId);
    return (
      kind === "masks" &&
      camera.scheduled_masks.includes(savedName) &&
      !camera.active_masks.includes(savedName)
    );
  };
  const layer = createPolygonLayer(preview.surface, { onChange: renderControls, isInactive });
  const zoom = enableZoom(preview.element, preview.surface, {
    onTap: handleTap,
    onZoom: layer.renderHandles,
  });
  const [list, form, tools] = [h("div.regions"), h("div.form"), h("div.actions.tools")];
  const [hint, saveStatus] = [h("p.hint.muted"), h("span.muted.save-status", { role: "status" })];
  const [errorText, fileProblem] = [h("p.error", { role: "alert" }), h("p")];
  const addButtons = Object.entries(REGION_NOUNS).map(([kind, noun]) =>
    createButton(`Add ${noun}`, () => startDrawing(kind)),
  );
  const finishButton = createButton("", finishDrawing, ".primary");
  const cancelButton = createButton("Cancel", cancelEditing);
  const deleteVertexButton = createButton("Delete point", () => layer.deleteVertex());
  const doneButton = createButton("Done", cancelEditing);
  const saveButton = createButton("Save", save, ".primary");
  const discardButton = createActionButton("Discard changes", discardEdits);
  const fileNotice = h(
    "div.notice",
    fileProblem,
    createActionButton("Reload the configuration", reloadConfig),
  );

  /** Runs `operation`, shows its error in the panel, and renders the result. */
  async function runAndRender(operation) {
    try {
      await operation();
    } catch (error) {
      setText(errorText, error.message);
    }
    if (selected && !isDrawing && !draft.regions.includes(selected)) selectRegion(null);
    else if (selected) renderControls();
    else render();
  }

  const refresh = () => runAndRender(() => draft.load());

  function save() {
    setText(errorText, "");
    const saving = draft.save();
    renderControls();
    return runAndRender(async () => {
      await saving.catch((error) => {
        showToast(`${getCameraName(cameraId)}: the zones and masks were not saved.`, true);
        refresh();
        throw error;
      });
      const remark = draft.isModified ? " Your later edits are not saved yet." : "";
      showToast(`${getCameraName(cameraId)}: saved and in force.${remark}`);
    });
  }

  async function discardEdits() {
    const title = `Discard the changes to ${getCameraName(cameraId)}?`;
    if (
      !(await confirmAction({
        title,
        text: "The zones and masks in force stay.",
        label: "Discard",
      }))
    )
      return;
    setText(errorText, "");
    await runAndRender(() => draft.load(true));
  }

  function reloadConfig() {
    setText(errorText, "");
    return runAndRender(() => postJson("api/reload", {}).then(() => draft.load()));
  }

  function createRegion(kind, settings) {
    let number = 1;
    while (draft.regions.some(({ name }) => name === `${REGION_NOUNS[kind]}-${number}`)) number++;
    const name = `${REGION_NOUNS[kind]}-${number}`;
    return {
      kind,
      name,
      savedName: null,
      polygon: [],
      hazards: ALL_HAZARDS,
      delay: "",
      schedule: "",
      ...settings,
    };
  }

  function startDrawing(kind) {
    [selected, isDrawing] = [createRegion(kind), true];
    render();
    finishButton.focus({ preventScroll: true });
  }

  function finishDrawing() {
    if (!selected.polygon.length) selected.polygon = boxToPolygon(DEFAULT_BOX);
    draft.regions.push(selected);
    selectRegion(selected);
    layer.focusVertex(0);
  }

  function addProposedMask({ box, hazard }) {
    const [x1, y1, x2, y2] = box;
    const [marginX, marginY] = [(x2 - x1) * PROPOSAL_MARGIN, (y2 - y1) * PROPOSAL_MARGIN];
    const polygon = boxToPolygon([x1 - marginX, y1 - marginY, x2 + marginX, y2 + marginY]);
    draft.regions.push(createRegion("masks", { polygon, hazards: hazard, delay: PROPOSAL_DELAY }));
    selectRegion(draft.regions.at(-1));
    zoom.zoomToBox(box);
  }

  function selectRegion(region) {
    [selected, isDrawing] = [region, false];
    render();
  }

  function cancelEditing() {
    selectRegion(null);
    addButtons.at(-1).focus({ preventScroll: true });
  }

  function deleteRegion() {
    draft.regions.splice(draft.regions.indexOf(selected), 1);
    selectRegion(null);
    saveButton.focus();
  }

  function handleTap(event) {
    if (!canEdit) return;
    if (!isDrawing) selectRegion(layer.findRegion(event));
    else if (!layer.isOnEndVertex(event)) layer.appendVertex(event);
    else if (selected.polygon.length >= MIN_VERTICES) finishDrawing();
  }

  function handleKeyDown(event) {
    if (event.key === "Escape" && selected && !layer.cancelDrag()) cancelEditing();
  }

  function describeSaveStatus() {
    if (draft.revision === null) return "Loading";
    if (draft.pendingSaveCount) return "Saving";
    return draft.isModified ? "Not saved, not in force" : "In force";
  }

  function renderControls() {
    const vertexCount = selected?.polygon.length ?? 0;
    for (const button of addButtons) setEnabled(button, draft.revision !== null);
    setText(finishButton, vertexCount ? "Finish" : "Use a rectangle");
    setEnabled(finishButton, vertexCount === 0 || vertexCount >= MIN_VERTICES);
    setEnabled(deleteVertexButton, vertexCount > MIN_VERTICES);
    setEnabled(saveButton, draft.isModified && !isDrawing);
    setEnabled(discardButton, draft.isModified && !draft.pendingSaveCount);
    setText(saveStatus, describeSaveStatus());
    saveStatus.classList.toggle("modified", draft.isModified);
    setText(fileProblem, draft.fileProblem ?? "");
    fileNotice.hidden = !draft.fileProblem;
  }

  function createListEntry(region, index) {
    const settings = [region.delay, region.schedule.replace(/^never$/, "permit only")]
      .filter(Boolean)
      .join(" · ");
    const label = [
      h(`i.${region.kind}`, REGION_NOUNS[region.kind]),
      h("span", region.name),
      h("span.muted", settings),
    ];
    if (!canEdit) return h("div.region", label);
    const entry = createButton(
      label,
      () => {
        selectRegion(region === selected ? null : region);
        list.children[index].focus();
      },
      ".region",
    );
    return Object.assign(entry, { ariaPressed: String(region === selected) });
  }

  function renderRegions() {
    layer.render({
      regions: [...draft.regions, ...(isDrawing ? [selected] : [])],
      selected,
      isDrawing,
    });
    const placeholder =
      draft.revision !== null && h("p.muted", "None. The whole image is monitored.");
    setChildren(list, draft.regions.length ? draft.regions.map(createListEntry) : placeholder);
    renderControls();
  }

  function render() {
    const mode = isDrawing ? "drawing" : selected ? "editing" : "idle";
    const buttons = {
      idle: addButtons,
      drawing: [finishButton, cancelButton],
      editing: [doneButton, deleteVertexButton],
    };
    if (canEdit && tools.firstChild !== buttons[mode][0]) setChildren(tools, buttons[mode]);
    setText(hint, HINTS[mode]);
    preview.element.classList.toggle("editing", mode !== "idle");
    setChildren(
      form,
      mode === "editing" && [
        createRegionForm(selected, renderRegions),
        createButton(`Delete this ${REGION_NOUNS[selected.kind]}`, deleteRegion),
      ],
    );
    renderRegions();
  }

  addEventListener("keydown", handleKeyDown);
  render();
  refresh().then(() => canEdit && proposal && draft.revision !== null && addProposedMask(proposal));

  return {
    toolbar: h("div.toolbar", tools, zoom.controls, hint),
    panel: h(
      "section.card",
      h("div.title-row", h("h2", "Zones and masks"), saveStatus),
      canEdit && h("div.actions", saveButton, discardButton),
      list,
      form,
      errorText,
      fileNotice,
    ),
    refresh,
    update: layer.renderShapes,
    dispose: () => removeEventListener("keydown", handleKeyDown),
  };
}
