// The editable copy of one camera's zones and masks, and its exchange with the daemon.

import { getJson, postJson } from "./api.js";
import { splitSchedule } from "./region_form.js";

export const REGION_NOUNS = { zones: "zone", masks: "mask" };
const KINDS = Object.keys(REGION_NOUNS);

/** By camera id. Unsaved edits thus survive a visit to another page. */
const drafts = new Map();

addEventListener("beforeunload", (event) => {
  if ([...drafts.values()].some((draft) => draft.isModified)) event.preventDefault();
});

function formatDelay(seconds) {
  if (seconds === null) return "";
  return seconds && seconds % 60 === 0 ? `${seconds / 60}m` : `${seconds}s`;
}

/** `savedName` is the region's key in the file, by which the daemon recognizes a rename. */
const deserializeRegion = (kind, name, { polygon, hazards, delay, schedule }) => ({
  kind,
  name,
  savedName: name,
  polygon,
  hazards: [...new Set(hazards)].sort().join(),
  delay: formatDelay(delay),
  schedule: schedule.join("; "),
});

const serializeRegion = ({ polygon, hazards, delay, schedule }) => ({
  polygon,
  hazards,
  delay: delay.trim() || null,
  schedule: splitSchedule(schedule),
});

const fingerprintRegions = (regions) =>
  JSON.stringify(regions.map(({ savedName, ...settings }) => settings));

class RegionDraft {
  regions = [];
  /** The revision of the regions in force that the edits are based on. Null until loaded. */
  revision = null;
  /** Why the configuration on disk differs from the one in force, or null. */
  fileProblem = null;
  pendingSaveCount = 0;
  #savedFingerprint = fingerprintRegions([]);
  #lastSave = Promise.resolve();

  constructor(cameraId) {
    this.cameraId = cameraId;
  }

  get isModified() {
    return fingerprintRegions(this.regions) !== this.#savedFingerprint;
  }

  /** Fetches the regions in force. Unsaved edits are kept unless `discardEdits` is set. */
  async load(discardEdits = false) {
    const response = await getJson("api/areas", { camera: this.cameraId });
    this.fileProblem = response.file_problem;
    const isBusy = this.isModified || this.pendingSaveCount > 0;
    if (!discardEdits && (isBusy || response.revision === this.revision)) return;
    this.regions = KINDS.flatMap((kind) =>
      Object.entries(response[kind]).map(([name, settings]) =>
        deserializeRegion(kind, name, settings),
      ),
    );
    this.revision = response.revision;
    this.#savedFingerprint = fingerprintRegions(this.regions);
  }

  /** Resolves once the regions are in force. Saves run in order, each on the previous revision. */
  save() {
    this.pendingSaveCount++;
    this.#lastSave = this.#lastSave
      .catch(() => {})
      .then(() => this.#send())
      .finally(() => this.pendingSaveCount--);
    return this.#lastSave;
  }

  async #send() {
    if (!this.isModified) return;
    const fingerprint = fingerprintRegions(this.regions);
    const submitted = this.regions.map((region) => ({ region, name: region.name.trim() }));
    const body = { camera: this.cameraId, revision: this.revision, previous_names: {} };
    for (const kind of KINDS) {
      const entries = submitted.filter(({ region }) => region.kind === kind);
      body[kind] = Object.fromEntries(
        entries.map(({ region, name }) => [name, serializeRegion(region)]),
      );
      body.previous_names[kind] = Object.fromEntries(
        entries.map(({ region, name }) => [name, region.savedName]),
      );
      if (Object.keys(body[kind]).length < entries.length)
        throw new Error(`Two ${kind} have the same name.`);
    }
    this.revision = (await postJson("api/areas", body)).revision;
    this.#savedFingerprint = fingerprint;
    for (const { region, name } of submitted) region.savedName = name;
  }
}

export function getRegionDraft(cameraId) {
  if (!drafts.has(cameraId)) drafts.set(cameraId, new RegionDraft(cameraId));
  return drafts.get(cameraId);
}
