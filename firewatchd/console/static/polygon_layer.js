// Draws regions over a preview, with handles that edit the selected region's vertices.

import { createButton, h, setChildren } from "./dom.js";

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const KEY_DIRECTIONS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};
const KEY_STEP = 0.01;
const SHIFT_KEY_STEP = 0.05;
/** A shorter edge gets no midpoint handle, which would overlap the vertex handles. */
const MIN_EDGE_PIXELS = 64;
const SNAP_PIXELS = 6;
export const MIN_VERTICES = 3;

export const clampFraction = (value) => Math.round(Math.min(1, Math.max(0, value)) * 1000) / 1000;

function setPosition(element, [x, y]) {
  Object.assign(element.style, { left: `${x * 100}%`, top: `${y * 100}%` });
  return element;
}

/**
 * A region is {kind, name, polygon}, with vertices as [x, y] fractions. Edits call `onChange()`.
 * A region for which `isInactive(region)` holds is drawn as an outline.
 */
export function createPolygonLayer(surface, { onChange, isInactive }) {
  const svg = document.createElementNS(SVG_NAMESPACE, "svg");
  svg.setAttribute("viewBox", "0 0 1 1");
  svg.setAttribute("preserveAspectRatio", "none");
  const [labelLayer, handleLayer] = [h("div.layer"), h("div.layer")];
  surface.append(svg, labelLayer, handleLayer);
  let regions = [];
  let selected = null;
  let isDrawing = false;
  let activeIndex = 0;
  /** While a vertex is dragged: its index and its position before the drag. */
  let drag = null;

  function getPointerFraction({ clientX, clientY }) {
    const { left, top, width, height } = surface.getBoundingClientRect();
    return [clampFraction((clientX - left) / width), clampFraction((clientY - top) / height)];
  }

  const getPixelDistance = ([x1, y1], [x2, y2]) =>
    Math.hypot((x2 - x1) * surface.offsetWidth, (y2 - y1) * surface.offsetHeight);

  function createShape(region) {
    const shape = document.createElementNS(SVG_NAMESPACE, "polygon");
    shape.setAttribute("points", region.polygon.join(" "));
    shape.classList.add(region.kind);
    shape.classList.toggle("inactive", isInactive(region));
    shape.classList.toggle("selected", region === selected);
    return shape;
  }

  function createLabel(region) {
    if (region === selected || region.polygon.length < MIN_VERTICES) return null;
    const getMean = (axis) =>
      region.polygon.reduce((sum, vertex) => sum + vertex[axis], 0) / region.polygon.length;
    return setPosition(h("span.region-label", region.name, isInactive(region) && " (off now)"), [
      getMean(0),
      getMean(1),
    ]);
  }

  function renderShapes() {
    setChildren(svg, regions.map(createShape));
    setChildren(labelLayer, regions.map(createLabel));
  }

  function focusVertex(index) {
    activeIndex = Math.min(index, selected.polygon.length - 1);
    renderHandles();
    if (!isDrawing) handleLayer.children[activeIndex].focus({ preventScroll: true });
  }

  function spliceVertices(index, deleteCount, ...vertices) {
    selected.polygon.splice(index, deleteCount, ...vertices);
    renderShapes();
    focusVertex(index);
    onChange();
  }

  function deleteVertex(index = activeIndex) {
    if (selected.polygon.length > (isDrawing ? 0 : MIN_VERTICES)) spliceVertices(index, 1);
  }

  function createVertexHandle(vertex, index) {
    if (isDrawing) return setPosition(h("span.vertex"), vertex);
    const handle = h("button.vertex", { type: "button", ariaLabel: `Point ${index + 1}` });
    handle.classList.toggle("active", index === activeIndex);
    handle.onpointerdown = (event) => {
      drag = { index, origin: vertex, start: getPointerFraction(event) };
      handle.setPointerCapture(event.pointerId);
    };
    handle.onpointermove = (event) => {
      if (drag?.index !== index) return;
      const position = getPointerFraction(event);
      selected.polygon[index] = vertex.map((value, axis) =>
        clampFraction(value + position[axis] - drag.start[axis]),
      );
      setPosition(handle, selected.polygon[index]);
      renderShapes();
    };
    handle.onlostpointercapture = () => {
      if (!drag) return;
      drag = null;
      focusVertex(index);
      onChange();
    };
    handle.onkeydown = (event) => {
      const direction = KEY_DIRECTIONS[event.key];
      const step = event.shiftKey ? SHIFT_KEY_STEP : KEY_STEP;
      if (direction)
        spliceVertices(
          index,
          1,
          vertex.map((value, axis) => clampFraction(value + direction[axis] * step)),
        );
      else if (["Delete", "Backspace"].includes(event.key)) deleteVertex(index);
      else return;
      event.preventDefault();
    };
    return setPosition(handle, vertex);
  }

  function createMidpointHandle(vertex, index, polygon) {
    const next = polygon[(index + 1) % polygon.length];
    if (getPixelDistance(vertex, next) < MIN_EDGE_PIXELS) return null;
    const midpoint = vertex.map((value, axis) => clampFraction((value + next[axis]) / 2));
    const handle = createButton(
      "",
      () => spliceVertices(index + 1, 0, midpoint),
      ".vertex.midpoint",
    );
    handle.ariaLabel = `Add a point after point ${index + 1}`;
    return setPosition(handle, midpoint);
  }

  function renderHandles() {
    const polygon = selected?.polygon ?? [];
    setChildren(
      handleLayer,
      polygon.map(createVertexHandle),
      !isDrawing && polygon.map(createMidpointHandle),
    );
  }

  return {
    render(view) {
      if (view.selected !== selected) activeIndex = 0;
      ({ regions, selected, isDrawing } = view);
      drag = null;
      surface.classList.toggle("drawing", isDrawing);
      renderShapes();
      renderHandles();
    },
    renderShapes,
    renderHandles,
    focusVertex,
    deleteVertex,
    appendVertex: (event) => spliceVertices(selected.polygon.length, 0, getPointerFraction(event)),
    /** Whether a pointer event is on the first or the last vertex of the selected region. */
    isOnEndVertex(event) {
      const position = getPointerFraction(event);
      const endVertices = selected.polygon.filter(
        (_, index, { length }) => index === 0 || index === length - 1,
      );
      return endVertices.some((vertex) => getPixelDistance(vertex, position) < SNAP_PIXELS);
    },
    /** Returns the topmost region under a pointer event, or null. */
    findRegion(event) {
      const point = new DOMPoint(...getPointerFraction(event));
      return (
        regions[[...svg.children].findLastIndex((shape) => shape.isPointInFill(point))] ?? null
      );
    },
    /** Restores the dragged vertex. Returns whether a drag was in progress. */
    cancelDrag() {
      if (!drag) return false;
      const { index, origin } = drag;
      drag = null;
      spliceVertices(index, 1, origin);
      return true;
    },
  };
}
