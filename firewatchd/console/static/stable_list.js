// A keyed list whose items never move under the pointer.
//
// The item under the pointer and all items before it are pinned: they keep their order and height,
// and one that has ended stays as an inert placeholder. Items after them update freely.

/** A touch has no hover, so its position counts for this long after the finger lifts. */
const TOUCH_HOLD_MILLISECONDS = 2500;

let pointer = null;

function recordPointer({ clientX, clientY, pointerType }) {
  const holdTime = pointerType === "mouse" ? Infinity : TOUCH_HOLD_MILLISECONDS;
  pointer = { x: clientX, y: clientY, expiresAt: performance.now() + holdTime };
}

for (const type of ["pointermove", "pointerdown", "pointerup"])
  addEventListener(type, recordPointer, true);
document.documentElement.addEventListener("pointerleave", (event) => {
  if (event.pointerType === "mouse") pointer = null;
});

function isUnderPointer(element) {
  const { left, right, top, bottom } = element.getBoundingClientRect();
  return left <= pointer.x && pointer.x < right && top <= pointer.y && pointer.y < bottom;
}

function countPinnedItems(container) {
  if (!pointer || performance.now() > pointer.expiresAt || !isUnderPointer(container)) return 0;
  return [...container.children].findIndex(isUnderPointer) + 1;
}

/**
 * Returns `render(entries)`, where `entries` is [[key, value], ...] in the desired order.
 * `createItem(value)` returns {element, update?(value)}, and is called once for each key.
 * Call `render` periodically: a pinned item is released by the first call after the pointer leaves.
 */
export function createStableList(container, createItem) {
  let items = new Map();
  container.tabIndex = -1;

  return (entries) => {
    const focused = document.activeElement;
    const hadFocus = container.contains(focused);
    const values = new Map(entries);
    const pinned = new Map([...items].slice(0, countPinnedItems(container)));
    const heights = [...pinned.values()].map(
      ({ element }) => element.getBoundingClientRect().height,
    );

    const previous = items;
    items = new Map(pinned);
    for (const [key, value] of values) items.set(key, previous.get(key) ?? createItem(value));
    for (const [key, { element }] of previous) if (!items.has(key)) element.remove();

    [...items].forEach(([key, { element, update }], index) => {
      const occupant = container.children[index] ?? null;
      if (occupant !== element) container.insertBefore(element, occupant);
      element.style.height = pinned.has(key) ? `${heights[index]}px` : "";
      element.inert = !values.has(key);
      element.classList.toggle("ended", element.inert);
      if (values.has(key)) update?.(values.get(key));
    });

    if (!hadFocus) return;
    const isFocusable = focused.isConnected && !focused.closest("[inert], [hidden]");
    (isFocusable ? focused : container).focus({ preventScroll: true });
  };
}
