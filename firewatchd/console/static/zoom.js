// Zoom and pan of a preview: buttons, wheel, drag and pinch.
//
// The surface is resized, not transformed, so that handles and labels keep their size.

import { createButton, h } from "./dom.js";

const MAX_ZOOM = 12;
const ZOOM_STEP = 1.6;
/** A pointer that moves less than this between down and up is a tap. */
const TAP_TOLERANCE_PIXELS = 6;

const clamp = (value, limit) => Math.min(limit, Math.max(-limit, value));

/**
 * Makes `surface` zoomable inside `viewport`. Calls `onTap(event)` for a click or tap that is no
 * drag, and `onZoom()` after the scale changes. Returns {controls, zoomToBox(xyxy fractions)}.
 */
export function enableZoom(viewport, surface, { onTap, onZoom }) {
  const pointers = new Map();
  let zoom = 1;
  /** The surface's center relative to the viewport's, in pixels. */
  let offset = [0, 0];
  let dragDistance = 0;

  function applyView(nextZoom, [x, y]) {
    const hasZoomChanged = nextZoom !== zoom;
    zoom = nextZoom;
    surface.style.setProperty("--zoom", zoom);
    offset = [
      clamp(x, Math.max(0, surface.offsetWidth - viewport.clientWidth) / 2),
      clamp(y, Math.max(0, surface.offsetHeight - viewport.clientHeight) / 2),
    ];
    surface.style.transform = `translate(${offset[0]}px, ${offset[1]}px)`;
    viewport.classList.toggle("zoomed", zoom > 1);
    if (hasZoomChanged) onZoom();
  }

  const limitZoom = (value) => Math.min(MAX_ZOOM, Math.max(1, value));

  /** Multiplies the zoom by `factor`. The point at `anchor`, relative to the center, stays fixed. */
  function zoomBy(factor, anchor = [0, 0]) {
    const nextZoom = limitZoom(zoom * factor);
    applyView(
      nextZoom,
      offset.map((value, axis) => anchor[axis] + ((value - anchor[axis]) * nextZoom) / zoom),
    );
  }

  function getPosition({ clientX, clientY }) {
    const { left, top, width, height } = viewport.getBoundingClientRect();
    return [clientX - left - width / 2, clientY - top - height / 2];
  }

  const getDistance = (first, second) => Math.hypot(first[0] - second[0], first[1] - second[1]);

  viewport.onpointerdown = (event) => {
    if (event.button !== 0 || event.target.closest("button")) return;
    dragDistance = pointers.size ? Infinity : 0;
    pointers.set(event.pointerId, getPosition(event));
    viewport.setPointerCapture(event.pointerId);
  };

  viewport.onpointermove = (event) => {
    const previous = pointers.get(event.pointerId);
    if (!previous) return;
    const current = getPosition(event);
    const [, other] = [...pointers].find(([id]) => id !== event.pointerId) ?? [];
    pointers.set(event.pointerId, current);
    dragDistance += getDistance(current, previous);
    if (other) zoomBy(getDistance(current, other) / (getDistance(previous, other) || 1), other);
    else
      applyView(
        zoom,
        offset.map((value, axis) => value + current[axis] - previous[axis]),
      );
  };

  viewport.onpointerup = (event) => {
    if (pointers.delete(event.pointerId) && dragDistance < TAP_TOLERANCE_PIXELS) onTap(event);
  };
  viewport.onpointercancel = (event) => pointers.delete(event.pointerId);

  viewport.addEventListener(
    "wheel",
    (event) => {
      // At the default zoom, a plain wheel scrolls the page.
      if (zoom === 1 && !event.ctrlKey && !viewport.classList.contains("editing")) return;
      event.preventDefault();
      zoomBy(ZOOM_STEP ** -clamp(event.deltaY / 100, 1), getPosition(event));
    },
    { passive: false },
  );

  function zoomToBox([x1, y1, x2, y2]) {
    const nextZoom = limitZoom(Math.min(4, 0.4 / Math.max(x2 - x1, y2 - y1)));
    const [width, height] = [surface.offsetWidth, surface.offsetHeight].map(
      (size) => (size * nextZoom) / zoom,
    );
    applyView(nextZoom, [(0.5 - (x1 + x2) / 2) * width, (0.5 - (y1 + y2) / 2) * height]);
  }

  const createZoomButton = (symbol, ariaLabel, factor) =>
    Object.assign(
      createButton(symbol, () => zoomBy(factor), ".icon"),
      { ariaLabel },
    );
  const controls = h(
    "div.actions.zoom-controls",
    createZoomButton("−", "Zoom out", 1 / ZOOM_STEP),
    createZoomButton("+", "Zoom in", ZOOM_STEP),
    createButton("Fit", () => zoomBy(0)),
  );
  return { controls, zoomToBox };
}
