// The login form, and logging out.

import { postJson } from "./api.js";
import { confirmAction, removeDialogs } from "./dialog.js";
import { getElement, setText, showToast } from "./dom.js";

const form = getElement("login");

/** Shows the form with `notice`, and resolves to {user, role} after a successful login. */
export function requestLogin(notice) {
  const { promise, resolve } = Promise.withResolvers();
  removeDialogs();
  document.title = "Not logged in · firewatchd";
  getElement("app").hidden = true;
  form.hidden = false;
  setText(getElement("login-notice"), notice);
  form.elements.user.focus();

  form.onsubmit = async (event) => {
    event.preventDefault();
    setText(getElement("login-error"), "");
    try {
      resolve(await postJson("api/login", Object.fromEntries(new FormData(form))));
    } catch (error) {
      setText(getElement("login-error"), error.message);
      return form.elements.password.select();
    }
    form.reset();
    form.hidden = true;
    getElement("app").hidden = false;
  };
  return promise;
}

getElement("logout").onclick = async () => {
  const text = "This browser then shows and sounds no alarms.";
  if (!(await confirmAction({ title: "Log out?", text, label: "Log out" }))) return;
  postJson("api/logout", {}).then(
    () => location.reload(),
    (error) => showToast(error.message, true),
  );
};
