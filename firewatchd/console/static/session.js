// What all modules share: the user's role, the latest state, and the daemon's clock.

const ROLES = ["viewer", "operator", "installer"];

export const session = {
  user: null,
  role: "viewer",
  /** The latest message of api/stream, or null before the first one. */
  state: null,
  /** performance.now() when `state` arrived. */
  receivedAt: 0,
  isConnected: false,
};

export const hasRole = (role) => ROLES.indexOf(session.role) >= ROLES.indexOf(role);

/** Returns the daemon's Unix time in milliseconds. The browser's wall clock is never used. */
export const getServerTime = () =>
  session.state.time * 1000 + performance.now() - session.receivedAt;

export const findCamera = (id) => session.state.cameras.find((camera) => camera.id === id);

export const getCameraName = (id) => findCamera(id)?.name ?? id;
