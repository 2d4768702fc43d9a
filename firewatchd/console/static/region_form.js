// The settings of one zone or mask: name, hazards, delay and schedule.

import { createButton, createField, createOptions, h, setChildren, setText } from "./dom.js";
import { capitalize } from "./format.js";

export const ALL_HAZARDS = "flame,smoke";
const HAZARD_OPTIONS = [
  [ALL_HAZARDS, "Flame and smoke"],
  ["flame", "Flame"],
  ["smoke", "Smoke"],
];
const DELAY_PRESETS = ["none", "10s", "30s", "1m", "2m"];
const DAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
const DEFAULT_PERIOD = "mon-fri 07:00-17:00";
const DAY_SPAN = `(?:${DAYS.join("|")})(?:-(?:${DAYS.join("|")}))?`;
const WEEKLY_PERIOD = new RegExp(
  `^(${DAY_SPAN}(?:, *${DAY_SPAN})*)? *(?:(\\d\\d:\\d\\d)-(\\d\\d:\\d\\d))?$`,
);

export const splitSchedule = (text) =>
  text
    .split(";")
    .map((period) => period.trim())
    .filter(Boolean);

/** Returns {days: Set of indices, start, end}, or null for a period that only text can express. */
function parseWeeklyPeriod(text) {
  const match = text.toLowerCase().match(WEEKLY_PERIOD);
  if (!match) return null;
  const days = new Set();
  for (const span of (match[1] ?? "mon-sun").split(",")) {
    const [first, last = first] = span
      .trim()
      .split("-")
      .map((day) => DAYS.indexOf(day));
    for (let step = 0; step <= (last - first + 7) % 7; step++) days.add((first + step) % 7);
  }
  return { days, start: match[2] ?? "00:00", end: (match[3] ?? "00:00").replace("24:00", "00:00") };
}

function formatWeeklyPeriod({ days, start, end }) {
  const spans = [];
  for (const day of [...days].sort()) {
    if (spans.at(-1)?.last === day - 1) spans.at(-1).last = day;
    else spans.push({ first: day, last: day });
  }
  const dayText = spans
    .map(({ first, last }) => DAYS[first] + (last > first ? `-${DAYS[last]}` : ""))
    .join(",");
  if (start === "00:00" && end === "00:00") return dayText;
  return `${dayText} ${start}-${end === "00:00" ? "24:00" : end}`;
}

function createPeriodControls(period, onChange) {
  const dayButtons = DAYS.map((name, day) => {
    const button = createButton(capitalize(name), () => {
      if (!period.days.has(day)) period.days.add(day);
      else if (period.days.size > 1) period.days.delete(day);
      button.ariaPressed = String(period.days.has(day));
      onChange(formatWeeklyPeriod(period));
    });
    return Object.assign(button, { ariaPressed: String(period.days.has(day)) });
  });
  const createTimeInput = (key) =>
    h("input", {
      type: "time",
      value: period[key],
      oninput({ target }) {
        period[key] = target.value || period[key];
        onChange(formatWeeklyPeriod(period));
      },
    });
  return h(
    "div.period",
    h("div.toggles", dayButtons),
    createField("From", createTimeInput("start")),
    createField("Until", createTimeInput("end")),
  );
}

function describeEffect({ kind, delay, schedule }) {
  const delayText = delay.trim().replace(/^none$/i, "");
  const permitNote = /^\s*never\s*$/i.test(schedule) ? " It applies only during a permit." : "";
  if (delayText) return `A fire here alarms only after ${delayText}.${permitNote}`;
  if (kind === "zones")
    return "An alarm here names this zone. The rest of the image is still monitored.";
  return `A fire that stays inside this mask raises no alarm. A delay is safer.${permitNote}`;
}

/** Returns the form's elements. Each edit is written to `region`, and calls `onChange()`. */
export function createRegionForm(region, onChange) {
  const effect = h("p.muted", describeEffect(region));
  const periodList = h("div.periods");
  const inputs = {
    name: h("input", { maxLength: 200 }),
    hazards: h("select", createOptions(HAZARD_OPTIONS)),
    delay: h("input", { placeholder: "none", autocapitalize: "none" }),
    schedule: h("input", { placeholder: "always", autocapitalize: "none" }),
  };

  function setValue(key, value) {
    region[key] = value;
    if (inputs[key].value !== value) inputs[key].value = value;
    setText(effect, describeEffect(region));
    onChange();
  }

  function renderPeriods() {
    const periods = splitSchedule(region.schedule);
    setChildren(
      periodList,
      periods.map((text, index) => {
        const period = parseWeeklyPeriod(text);
        return (
          period &&
          createPeriodControls(period, (editedText) => {
            periods[index] = editedText;
            setValue("schedule", periods.join("; "));
          })
        );
      }),
    );
  }

  function setSchedule(text) {
    setValue("schedule", text);
    renderPeriods();
  }

  function addPeriod() {
    const periods = splitSchedule(region.schedule).filter(
      (text) => !/^(always|never)$/i.test(text),
    );
    setSchedule([...periods, DEFAULT_PERIOD].join("; "));
  }

  for (const [key, input] of Object.entries(inputs)) {
    input.value = region[key];
    input.oninput = () =>
      key === "schedule" ? setSchedule(input.value) : setValue(key, input.value);
  }
  renderPeriods();

  return [
    createField("Name", inputs.name),
    createField("Applies to", inputs.hazards),
    createField("Delay", inputs.delay),
    h(
      "div.toggles",
      DELAY_PRESETS.map((text) => createButton(text, () => setValue("delay", text))),
    ),
    createField("Schedule", inputs.schedule),
    h(
      "div.toggles",
      createButton("Always", () => setSchedule("always")),
      createButton("Add hours", addPeriod),
      region.kind === "masks" && createButton("Permit only", () => setSchedule("never")),
    ),
    periodList,
    effect,
  ];
}
