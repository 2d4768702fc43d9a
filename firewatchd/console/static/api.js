// HTTP requests to the daemon. An error response becomes an Error with the daemon's message.

/** Identifies the page's own requests, which get no Basic challenge and so no browser prompt. */
const PAGE_HEADERS = { "X-Requested-With": "fetch" };
const GET_TIMEOUT_MILLISECONDS = 30000;

/** Builds an absolute URL without credentials: fetch() rejects a page URL that has them. */
export const buildUrl = (path, query = []) =>
  `${location.origin}${location.pathname}${path}?${new URLSearchParams(query)}`;

export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

async function sendRequest(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("The daemon does not respond.");
  });
  if (response.ok) return response.json();
  throw Object.assign(new Error(await response.text()), { status: response.status });
}

export const getJson = (path, query, timeoutMilliseconds = GET_TIMEOUT_MILLISECONDS) =>
  sendRequest(buildUrl(path, query), {
    headers: PAGE_HEADERS,
    signal: AbortSignal.timeout(timeoutMilliseconds),
  });

export const postJson = (path, body, signal) =>
  sendRequest(buildUrl(path), {
    method: "POST",
    headers: { ...PAGE_HEADERS, "Content-Type": "application/json" },
    body: JSON.stringify(body),
    signal,
  });

/**
 * Returns `load()`, which runs `request()` and passes the result to `onResult`, or the message to
 * `onError`. Calls during a request coalesce into one more request, so results arrive in order.
 */
export function createLoader(request, onResult, onError) {
  let isLoading = false;
  let isOutdated = false;
  return async () => {
    isOutdated = true;
    if (isLoading) return;
    isLoading = true;
    while (isOutdated) {
      isOutdated = false;
      const startedAt = performance.now();
      await request().then(onResult, (error) => onError(error.message));
      // A burst of events on a large journal must not keep the daemon reading it.
      if (isOutdated) await sleep(performance.now() - startedAt);
    }
    isLoading = false;
  };
}

/**
 * Returns `refresh(state)`, which calls `load()` after each journal event, and every
 * `intervalSeconds` for data that changes without an event.
 */
export function createRefresher(load, intervalSeconds = Infinity) {
  let lastEventId, loadedAt;
  return (state) => {
    if (state.last_event === lastEventId && state.time < loadedAt + intervalSeconds) return;
    [lastEventId, loadedAt] = [state.last_event, state.time];
    load();
  };
}
