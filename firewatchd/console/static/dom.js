// Element construction. Strings become text nodes only, so no name is parsed as markup.

const TOAST_MILLISECONDS = 5000;
const ERROR_TOAST_MILLISECONDS = 15000;
const ARMING_MILLISECONDS = 600;

export const getElement = (id) => document.getElementById(id);

/** Creates an element, hyperscript style: h("button.primary", {onclick}, "Save"). */
export function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (properties?.constructor === Object) Object.assign(element, properties);
  else children.unshift(properties);
  return setChildren(element, ...children);
}

/** Replaces the children of `element`. Arrays are flattened, and falsy values are skipped. */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(2).filter(Boolean));
  return element;
}

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Uses `aria-disabled`, because the `disabled` attribute takes the focus off a button. */
export function setEnabled(button, isEnabled) {
  button.ariaDisabled = isEnabled ? null : "true";
}

export const isEnabled = (button) => button.ariaDisabled !== "true";

const armingTimers = new WeakMap();

/** Disables `button` briefly, so that a click aimed at whatever was there before misses it. */
export function delayActivation(button) {
  setEnabled(button, false);
  clearTimeout(armingTimers.get(button));
  armingTimers.set(button, setTimeout(setEnabled, ARMING_MILLISECONDS, button, true));
}

export function createButton(label, onClick, classSelector = "") {
  const button = h(`button${classSelector}`, { type: "button" }, label);
  button.onclick = (event) => void (isEnabled(button) && onClick(event));
  return button;
}

/** A button that ignores the second click of a double click, and clicks until `action` settles. */
export function createActionButton(label, action, classSelector) {
  let isRunning = false;
  return createButton(
    label,
    async (event) => {
      if (isRunning || event.detail > 1) return;
      isRunning = true;
      try {
        await action();
      } catch (error) {
        showToast(error.message, true);
      } finally {
        isRunning = false;
      }
    },
    classSelector,
  );
}

export const createField = (label, control) => h("label.field", h("span", label), control);

export const createOptions = (pairs) => pairs.map(([value, text]) => h("option", { value }, text));

/** Replaces the options of `select` only if `pairs` differ, which keeps an open drop-down open. */
export function setOptions(select, pairs, value = select.value) {
  const current = [...select.options].map((option) => [option.value, option.textContent]);
  if (JSON.stringify(current) === JSON.stringify(pairs)) return;
  setChildren(select, createOptions(pairs)).value = value;
}

export function setBadge(badge, state, label) {
  badge.dataset.state = state;
  setText(badge, label);
  return badge;
}

export const createBadge = (state, label) => setBadge(h("span.badge"), state, label);

let toastTimer;

export function showToast(text, isError = false) {
  const toast = getElement("toast");
  toast.textContent = text;
  toast.classList.toggle("failed", isError);
  clearTimeout(toastTimer);
  const duration = isError ? ERROR_TOAST_MILLISECONDS : TOAST_MILLISECONDS;
  toastTimer = setTimeout(() => setText(toast, ""), duration);
}
