// A camera's last analyzed frame with its detections. Only visible previews are fetched.

import { buildUrl } from "./api.js";
import { h, setChildren, setText } from "./dom.js";
import { formatDuration, formatPercent } from "./format.js";
import { getServerTime, session } from "./session.js";

/** A browser opens six connections to a host, and commands must not queue behind images. */
const MAX_CONCURRENT_FETCHES = 3;
const REFRESH_MILLISECONDS = 900;
const FETCH_TIMEOUT_MILLISECONDS = 5000;
/** An image is stale once a newer frame has existed for this long without being shown. */
const MAX_LAG_MILLISECONDS = 5000;
const MAX_AGE_MILLISECONDS = 15000;

/** Maps each queued fetch function to whether it is urgent, in arrival order. */
const fetchQueue = new Map();
let activeFetchCount = 0;

function processFetchQueue() {
  while (fetchQueue.size && activeFetchCount < MAX_CONCURRENT_FETCHES) {
    const entries = [...fetchQueue];
    const [fetchImage] = entries.find(([, isUrgent]) => isUrgent) ?? entries[0];
    fetchQueue.delete(fetchImage);
    activeFetchCount++;
    fetchImage().finally(() => {
      activeFetchCount--;
      processFetchQueue();
    });
  }
}

function createBox({ hazard, stage, confidence, box: [x1, y1, x2, y2] }) {
  const element = h(`div.box.${stage}`, h("span", `${hazard} ${formatPercent(confidence)}`));
  const geometry = { left: x1, top: y1, width: x2 - x1, height: y2 - y1 };
  for (const [property, fraction] of Object.entries(geometry))
    element.style[property] = `${fraction * 100}%`;
  element.classList.toggle("near-top", y1 < 0.12);
  element.classList.toggle("near-right", x1 > 0.75);
  return element;
}

function describeMissingImage(camera) {
  if (camera.state === "standby") return `Monitored by ${camera.standby_for}`;
  if (camera.state === "starting") return "Connecting";
  return camera.live ? "Loading the image" : "No live image";
}

/** Returns {element, surface, update(camera)}. `surface` has exactly the image's bounds. */
export function createPreview(cameraId) {
  let image = h("img", { alt: "" });
  const boxLayer = h("div.layer");
  const label = h("span.preview-label");
  const surface = h("div.surface", image, boxLayer);
  const element = h("div.preview", surface, label);
  let camera;
  let isVisible = false;
  let isLoading = false;
  let requestedAt = -Infinity;
  /** The frame on display: {frameCount, capturedAt}, in the daemon's time. */
  let displayed = null;
  let outdatedSince = null;

  /** A failure needs no handling: the image that stays is marked stale. */
  async function fetchImage() {
    if (!element.isConnected) return;
    const frame = { frameCount: camera.analyses, capturedAt: camera.frame_time * 1000 };
    const signal = AbortSignal.timeout(FETCH_TIMEOUT_MILLISECONDS);
    requestedAt = performance.now();
    isLoading = true;
    const jpeg = await fetch(buildUrl("api/preview", { camera: cameraId }), { signal })
      .then((response) => (response.status === 200 ? response.blob() : null))
      .catch(() => null);
    isLoading = false;
    if (jpeg) showImage(jpeg, frame);
  }

  function showImage(jpeg, frame) {
    const nextImage = h("img", { alt: "", draggable: false, src: URL.createObjectURL(jpeg) });
    nextImage.onerror = () => URL.revokeObjectURL(nextImage.src);
    nextImage.onload = () => {
      URL.revokeObjectURL(nextImage.src);
      surface.style.setProperty("--aspect-ratio", nextImage.naturalWidth / nextImage.naturalHeight);
      image.replaceWith(nextImage);
      [image, displayed, outdatedSince] = [nextImage, frame, null];
      render();
    };
  }

  function render() {
    const age = displayed ? getServerTime() - displayed.capturedAt : Infinity;
    const lag = performance.now() - (outdatedSince ?? Infinity);
    const isLive =
      session.isConnected &&
      camera.live &&
      age < MAX_AGE_MILLISECONDS &&
      lag < MAX_LAG_MILLISECONDS;
    element.classList.toggle("stale", !isLive);
    element.classList.toggle("blank", !displayed);
    setChildren(boxLayer, isLive && camera.boxes.map(createBox));
    if (isLive) setText(label, "");
    else if (!displayed || camera.state === "standby") setText(label, describeMissingImage(camera));
    else setText(label, `Not live: ${formatDuration(age / 1000)} old`);
  }

  function update(latestCamera) {
    camera = latestCamera;
    const isOutdated = camera.frame_time !== null && camera.analyses !== displayed?.frameCount;
    if (isOutdated) outdatedSince ??= performance.now();
    render();
    const isDue = !isLoading && performance.now() - requestedAt > REFRESH_MILLISECONDS;
    if (isOutdated && isDue && session.isConnected && isVisible && !document.hidden) {
      fetchQueue.set(fetchImage, camera.alarm || camera.prealarm);
      processFetchQueue();
    }
  }

  function handleIntersection(entries) {
    isVisible = entries.at(-1).isIntersecting;
    if (camera) update(camera);
  }

  new IntersectionObserver(handleIntersection, { scrollMargin: "200px" }).observe(element);
  return { element, surface, update };
}
