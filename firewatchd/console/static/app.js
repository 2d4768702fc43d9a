// Entry point: receives the state stream, routes to the page in the URL, and detects a lost daemon.

import { renderAlerts } from "./alerts.js";
import { buildUrl, getJson } from "./api.js";
import { createCameraGridPage } from "./camera_grid.js";
import { createCameraPage } from "./camera_page.js";
import { getElement, setText } from "./dom.js";
import { createHistoryPage } from "./history.js";
import { createLearningPage } from "./learning.js";
import { requestLogin } from "./login.js";
import { createReportsPage } from "./reports.js";
import { session } from "./session.js";
import { playWarningSound, setAlarmSound } from "./sound.js";
import { renderStatusBar } from "./status_bar.js";

const STREAM_TIMEOUT_MILLISECONDS = 4000;
const RECONNECT_MILLISECONDS = 2000;
const SESSION_ENDED =
  "Your session has ended, for example because the password was changed. " +
  "No alarm is shown here until you log in again.";

/** Each takes (argument, URLSearchParams), and returns {element, update(state), dispose?()}. */
const PAGE_FACTORIES = {
  cameras: createCameraGridPage,
  alerts: createCameraGridPage,
  camera: createCameraPage,
  history: createHistoryPage,
  learning: createLearningPage,
  reports: createReportsPage,
};

let page = null;
let stream = null;
let isConnecting = false;
let connectedAt = 0;

function showPage() {
  if (!session.state) return;
  const [, requested, argument = "", query = ""] = location.hash.match(
    /^#?(\w*)(?:\/([^?]*))?\??(.*)/,
  );
  const name = Object.hasOwn(PAGE_FACTORIES, requested) ? requested : "cameras";
  page?.dispose?.();
  // URLSearchParams decodes leniently, where decodeURIComponent() throws on a stray "%".
  const decodedArgument = new URLSearchParams(`id=${argument.replaceAll("+", "%2B")}`).get("id");
  page = PAGE_FACTORIES[name](decodedArgument, new URLSearchParams(query));
  document.body.dataset.page = name;
  getElement("view").replaceChildren(page.element);
  getElement("view").scrollTop = 0;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent =
      link.hash.slice(1) === (name.startsWith("camera") ? "" : name) ? "page" : null;
  }
  page.update(session.state);
}

function render() {
  document.body.classList.toggle("disconnected", !session.isConnected);
  renderStatusBar(session.state);
  if (!session.state) return;
  setText(getElement("node"), session.state.name);
  renderAlerts(session.state);
  if (page) page.update(session.state);
  else showPage();
}

function handleMessage(message) {
  const state = JSON.parse(message.data);
  if (!session.state && !location.hash && state.node.alarm)
    history.replaceState(null, "", "#alerts");
  Object.assign(session, { state, receivedAt: performance.now(), isConnected: true });
  render();
}

/** Returns {user, role}, after the login form if the daemon requires it. */
async function fetchIdentity() {
  try {
    return await getJson("api/session", [], STREAM_TIMEOUT_MILLISECONDS);
  } catch (error) {
    if (error.status !== 401) throw error;
    setAlarmSound(false);
    if (session.state) playWarningSound();
    const identity = await requestLogin(session.state ? SESSION_ENDED : "");
    session.receivedAt = performance.now();
    return identity;
  }
}

async function connect() {
  isConnecting = true;
  stream?.close();
  stream = null;
  try {
    const identity = await fetchIdentity();
    const hasRoleChanged = identity.role !== session.role;
    Object.assign(session, identity);
    setText(getElement("user"), identity.user ? `${identity.user} · ${identity.role}` : "");
    getElement("logout").hidden = !identity.user;
    document.body.dataset.role = identity.role;
    if (hasRoleChanged) showPage();
    stream = new EventSource(buildUrl("api/stream"));
    stream.onmessage = handleMessage;
    stream.onerror = (event) => event.target.close();
  } catch {
    // checkConnection() reports the outage and retries.
  }
  isConnecting = false;
  connectedAt = performance.now();
}

function checkConnection() {
  if (!getElement("login").hidden) return;
  const isTimedOut = performance.now() - session.receivedAt > STREAM_TIMEOUT_MILLISECONDS;
  if (isTimedOut) {
    if (session.isConnected) playWarningSound();
    session.isConnected = false;
    render();
  }
  const isClosed = !stream || stream.readyState === EventSource.CLOSED;
  const retryDelay = isClosed ? RECONNECT_MILLISECONDS : STREAM_TIMEOUT_MILLISECONDS;
  if ((isTimedOut || isClosed) && !isConnecting && performance.now() - connectedAt > retryDelay)
    connect();
}

setInterval(checkConnection, 500);
addEventListener("hashchange", showPage);
connect();
