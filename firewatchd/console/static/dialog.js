// Modal dialogs that leave the status bar visible and operable.
//
// showModal() would cover the status bar and make it inert, so modality is implemented here. Each
// dialog adds a history entry, and closes only through history traversal, so Back closes it too.

import { createButton, delayActivation, getElement, h } from "./dom.js";

const openDialogs = [];

function updateInertElements() {
  for (const element of document.querySelectorAll("header, nav, #view, #alert-panel")) {
    element.inert = openDialogs.length > 0;
  }
  for (const entry of openDialogs) entry.backdrop.inert = entry !== openDialogs.at(-1);
}

function removeTopDialog() {
  const { backdrop, opener, openerContainer, result, resolve } = openDialogs.pop();
  backdrop.remove();
  updateInertElements();
  opener.focus({ preventScroll: true });
  if (document.activeElement !== opener) openerContainer?.focus({ preventScroll: true });
  resolve(result);
}

/** Removes the dialogs above the one with `dialogId`; without an id, all of them. */
export function removeDialogs(dialogId) {
  while (openDialogs.length && openDialogs.at(-1).id !== dialogId) removeTopDialog();
}

addEventListener("popstate", (event) => removeDialogs(event.state?.dialogId));
addEventListener(
  "keydown",
  (event) => {
    if (event.key !== "Escape" || !openDialogs.length) return;
    event.stopImmediatePropagation();
    openDialogs.at(-1).close();
  },
  true,
);

/** Returns {close(result), closed}. The promise `closed` resolves to `result`. */
export function openDialog(classSelector, title, ...children) {
  const { promise: closed, resolve } = Promise.withResolvers();
  const opener = document.activeElement;
  const openerContainer = opener.parentElement?.closest("[tabindex]");
  const entry = { id: Math.random(), opener, openerContainer, resolve, isClosing: false };
  entry.close = (result) => {
    if (entry.isClosing || entry !== openDialogs.at(-1)) return;
    Object.assign(entry, { isClosing: true, result });
    history.back();
  };

  const closeButton = createButton("×", () => entry.close(), ".close");
  closeButton.ariaLabel = "Close";
  const dialog = h(
    `dialog${classSelector}`,
    { ariaLabel: title, open: true, tabIndex: -1 },
    h("div.dialog-title", h("h2", title), closeButton),
    ...children,
  );
  entry.backdrop = h("div.backdrop", dialog);
  openDialogs.push(entry);
  history.pushState({ dialogId: entry.id }, "");
  getElement("dialogs").append(entry.backdrop);
  updateInertElements();
  (dialog.querySelector(".primary") ?? dialog).focus({ preventScroll: true });
  return { close: entry.close, closed };
}

/** Resolves to whether the user confirmed. `fields` are form controls shown under `text`. */
export async function confirmAction({ title, text, label, fields = [] }) {
  const confirmButton = createButton(
    label,
    () => {
      const controls = fields.map((field) => field.control);
      if (controls.every((control) => control.reportValidity())) dialog.close(true);
    },
    ".primary",
  );
  const cancelButton = createButton("Cancel", (event) => event.detail > 1 || dialog.close());
  delayActivation(confirmButton);
  const dialog = openDialog(
    "",
    title,
    h("p", text),
    fields,
    h("div.actions", confirmButton, cancelButton),
  );
  return (await dialog.closed) === true;
}
