// The Learning page: false-alarm samples that await a decision, and every camera's adaptations.

import { buildUrl, createLoader, createRefresher, getJson, postJson } from "./api.js";
import { confirmAction } from "./dialog.js";
import { createActionButton, h, setBadge, setEnabled, setText, showToast } from "./dom.js";
import { createMaskLink, openEvidence } from "./evidence.js";
import { formatDateTime, formatSentence, joinParts } from "./format.js";
import { getCameraName, hasRole } from "./session.js";
import { createStableList } from "./stable_list.js";

/** A sample's file is written after its `false_alarm` event, so events alone would miss it. */
const POLL_SECONDS = 3;

/** By action: [button label, confirmation title, confirmation text]. */
const DECISIONS = {
  approve: [
    "Approve",
    (name) => `Approve this sample for ${name}?`,
    "Approve only if these images show no real fire or smoke. The adaptation acts only at this region and size.",
  ],
  discard: [
    "Discard",
    (name) => `Discard this sample of ${name}?`,
    "The sample is deleted, and the camera learns nothing from it.",
  ],
  undo: [
    "Undo",
    (name, id) => `Undo adaptation ${id} of ${name}?`,
    "The false alarm that it prevented can occur again.",
  ],
};

function describeEffect({ effect, delay_seconds: delaySeconds }) {
  if (effect === "delay") {
    return [
      "prealarm",
      `Only delays an alarm, by up to ${delaySeconds} s`,
      "The sample could be a real fire, so the same event at this region still alarms, later. To silence it, draw a mask.",
    ];
  }
  if (effect === "suppress")
    return ["normal", "Suppresses this false alarm", "It acts only at this region and size."];
  return effect ? ["normal", "Adapts to the camera's scene", ""] : ["fault", "Unreadable", ""];
}

/** `item` is an entry of api/samples or api/adaptations. `actions` are keys of DECISIONS. */
function createCard(item, { id, actions, imageUrl, onDecided }) {
  const name = getCameraName(item.camera);
  const [badge, explanation, errorText] = [
    h("span.badge"),
    h("p"),
    h("p.error", { role: "alert" }),
  ];
  let isDeciding = false;
  let latestItem = item;

  async function decide(action) {
    const [label, formatTitle, text] = DECISIONS[action];
    if (!(await confirmAction({ title: formatTitle(name, id), text, label }))) return;
    isDeciding = true;
    setText(errorText, "");
    update(latestItem);
    try {
      const { message } = await postJson("api/learning", {
        camera: item.camera,
        action,
        id: String(id),
      });
      showToast(`${name}: ${message}`);
    } catch (error) {
      setText(errorText, error.message);
      isDeciding = false;
    }
    onDecided();
  }

  const buttons = hasRole("installer")
    ? actions.map((action) =>
        createActionButton(
          DECISIONS[action][0],
          () => decide(action),
          action === "approve" ? ".primary" : "",
        ),
      )
    : [];

  function update(current) {
    latestItem = current;
    const isBusy = isDeciding || current.is_busy;
    const sampleStatus = current.refusal
      ? ["fault", "Refused", current.refusal]
      : ["starting", "Awaits a decision", ""];
    const [state, label, text] = "number" in current ? describeEffect(current) : sampleStatus;
    setBadge(badge, isBusy ? "starting" : state, isBusy ? "Working" : label);
    setText(explanation, text);
    if (errorText.textContent.includes(current.refusal)) setText(errorText, "");
    for (const button of buttons) setEnabled(button, !isBusy);
  }

  const subtitle = joinParts(
    "number" in item && `Adaptation ${id}`,
    item.hazard,
    item.ts && formatDateTime(item.ts),
  );
  const element = h(
    "article.card.sample",
    h("div.title-row", h("div", h("h3", name), h("p.muted", subtitle)), badge),
    h("img.strip", { src: imageUrl, alt: "The images that it is made from", loading: "lazy" }),
    h(
      "div.actions",
      buttons,
      item.event_id && createActionButton("Evidence", () => openEvidence(item.event_id)),
      createMaskLink(item.camera, item.box, item.hazard),
    ),
    explanation,
    h("p.muted", formatSentence(item.result ?? item.source)),
    errorText,
  );
  return { element, update };
}

export function createLearningPage() {
  const [sampleList, adaptationList] = [h("div.samples"), h("div.samples")];
  const [sampleFooter, adaptationFooter] = [h("p.empty"), h("p.empty")];
  let [samples, adaptations] = [[], []];

  const load = createLoader(
    () => Promise.all([getJson("api/samples"), getJson("api/adaptations")]),
    (lists) => {
      [samples, adaptations] = lists;
      setText(
        sampleFooter,
        samples.length ? "" : "None. An alarm that is marked as false appears here.",
      );
      setText(adaptationFooter, adaptations.length ? "" : "No camera has an adaptation.");
      render();
    },
    (message) => setText(sampleFooter, message),
  );
  const refresh = createRefresher(load, POLL_SECONDS);

  const renderSamples = createStableList(sampleList, (sample) =>
    createCard(sample, {
      id: sample.id,
      actions: ["approve", "discard"],
      imageUrl: buildUrl("api/sample", { camera: sample.camera, id: sample.id }),
      onDecided: load,
    }),
  );
  const renderAdaptations = createStableList(adaptationList, (adaptation) =>
    createCard(adaptation, {
      id: adaptation.number,
      actions: ["undo"],
      imageUrl: buildUrl("api/adaptation", {
        camera: adaptation.camera,
        number: adaptation.number,
      }),
      onDecided: load,
    }),
  );

  function render() {
    renderSamples(samples.map((sample) => [`${sample.camera}/${sample.id}`, sample]));
    renderAdaptations(
      adaptations.map((adaptation) => [`${adaptation.camera}/${adaptation.number}`, adaptation]),
    );
  }

  function update(state) {
    refresh(state);
    render();
  }

  const element = h(
    "section.page",
    h("h1", "Learning"),
    h(
      "div.columns",
      h("section", h("h2", "False alarms to review"), sampleList, sampleFooter),
      h("section", h("h2", "Adaptations in force"), adaptationList, adaptationFooter),
    ),
  );
  return { element, update };
}
