// One alarm's evidence: its snapshot, its clip, and the measurements behind the decision.

import { buildUrl, getJson, sleep } from "./api.js";
import { createFalseAlarmButton } from "./commands.js";
import { openDialog } from "./dialog.js";
import { createActionButton, h, setChildren } from "./dom.js";
import {
  buildMaskLink,
  capitalize,
  formatDateTime,
  formatIdentifier,
  formatPercent,
  formatTime,
  joinParts,
} from "./format.js";
import { findCamera, getCameraName, hasRole } from "./session.js";

const POLL_MILLISECONDS = 1500;

/** By key of an event's `reasons`: [label, formatter, explanation]. */
const REASONS = {
  confidence: ["Confidence", formatPercent, "The models' score"],
  seconds: [
    "Observed for",
    (seconds) => `${seconds.toFixed(1)} s`,
    "From first detection to alarm",
  ],
  change: ["Shape change", formatPercent, "High for a fire, low for a lamp or beacon"],
  travel: [
    "Travel",
    (speed) => `${speed.toFixed(2)} sizes/s`,
    "Low for a fire, high for headlights",
  ],
};

const fetchEvidence = (eventId) => getJson("api/evidence", { id: eventId });

function createReasonList(event) {
  const entries = Object.entries({ confidence: event.confidence, ...event.reasons });
  return h(
    "dl.reasons",
    entries
      .filter(([, value]) => value != null)
      .map(([key, value]) => {
        const [label, format, explanation] = REASONS[key] ?? [
          formatIdentifier(key),
          (number) => number.toFixed(2),
          "",
        ];
        return h("div", h("dt", label), h("dd", format(value)), h("dd.muted", explanation));
      }),
  );
}

/** The snapshot is written after its alarm is announced, so it is retried while the clip is pending. */
function createSnapshot(eventId) {
  const src = buildUrl(`evidence/${eventId}.jpg`);
  const image = h("img.snapshot", { alt: "", loading: "lazy", src });
  let isLastAttempt = false;
  image.onload = () => image.classList.remove("missing");
  image.onerror = async () => {
    image.classList.add("missing");
    if (isLastAttempt) return;
    await sleep(POLL_MILLISECONDS);
    isLastAttempt = await fetchEvidence(eventId).then(
      ({ clip }) => clip !== "pending",
      (error) => error.status === 404,
    );
    if (image.isConnected) image.src = src;
  };
  return image;
}

function createClipFigure(eventId, initialStatus) {
  const src = buildUrl(`evidence/${eventId}.mp4`);
  const caption = h("figcaption");
  const placeholder = h("div.snapshot.placeholder");
  const figure = h("figure", placeholder, caption);

  async function showClip(status) {
    while (status === "pending") {
      setChildren(placeholder, "The clip is still being recorded.");
      await sleep(POLL_MILLISECONDS);
      if (!figure.isConnected) return;
      status = await fetchEvidence(eventId).then(
        ({ clip }) => clip,
        () => status,
      );
    }
    if (status === "missing") return setChildren(placeholder, "No clip is kept.");
    const video = h("video", {
      controls: true,
      autoplay: true,
      muted: true,
      loop: true,
      playsInline: true,
      src,
    });
    video.onerror = () =>
      video.replaceWith(setChildren(placeholder, "This browser cannot play the clip."));
    placeholder.replaceWith(video);
    setChildren(
      caption,
      "Up to 10 s before and after. ",
      h("a", { href: src, download: `${eventId}.mp4` }, "Download"),
    );
  }

  showClip(initialStatus);
  return figure;
}

/** Returns a link to the zone editor with a mask around `box`, or null if none can be made. */
export function createMaskLink(cameraId, box, hazard) {
  if (!box || !hasRole("installer") || !findCamera(cameraId)?.configured) return null;
  return h("a.button", { href: buildMaskLink(cameraId, box, hazard) }, "Mask this region");
}

export async function openEvidence(eventId) {
  const { event, clip, box, escalations } = await fetchEvidence(eventId);
  const snapshotLink = h(
    "a",
    { href: buildUrl(`evidence/${eventId}.jpg`), target: "_blank", ariaLabel: "Open the snapshot" },
    createSnapshot(eventId),
  );
  const escalationButtons = escalations.map(({ id, ts, hazard, zone }) =>
    createEvidenceButton(id, joinParts(formatTime(ts, event.ts), hazard, zone)),
  );
  openDialog(
    ".wide",
    `${capitalize(event.hazard ?? "fire")} at ${event.camera_name ?? getCameraName(event.camera)}`,
    h("p.muted", joinParts(formatDateTime(event.ts), event.zone && `zone ${event.zone}`, eventId)),
    event.description && h("p", `Looks like ${event.description}.`),
    h(
      "div.evidence",
      h("figure", snapshotLink, h("figcaption", "At the detection.")),
      createClipFigure(eventId, clip),
    ),
    createReasonList(event),
    escalations.length > 0 && [
      h("h3", "Further fires during this alarm"),
      h("div.thumbnails", escalationButtons),
    ],
    h(
      "div.actions",
      ["alarm", "monitor_alarm"].includes(event.type) &&
        createFalseAlarmButton(event.camera, eventId),
      createMaskLink(event.camera, box, event.hazard),
    ),
  );
}

/** A thumbnail of the event's snapshot, which opens its evidence. */
export const createEvidenceButton = (eventId, label) =>
  createActionButton(
    [createSnapshot(eventId), h("span", label)],
    () => openEvidence(eventId),
    ".thumbnail",
  );
