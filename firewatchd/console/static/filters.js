// Filter controls whose values live in the URL, so that a reload, Back and a link keep them.

import { createField } from "./dom.js";

/**
 * Initializes `controls` ({parameter: [label, element]}) from `query`, and returns their fields.
 * A change updates `query` and the URL, then calls `onChange()`.
 */
export function createFilterFields(query, controls, onChange) {
  return Object.entries(controls).map(([parameter, [label, control]]) => {
    if (query.has(parameter)) control.value = query.get(parameter);
    control.onchange = () => {
      if (control.value) query.set(parameter, control.value);
      else query.delete(parameter);
      history.replaceState(null, "", `${location.hash.split("?")[0]}?${query}`.replace(/\?$/, ""));
      onChange();
    };
    return createField(label, control);
  });
}
