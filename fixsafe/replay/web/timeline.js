"use strict";

// An element. Strings among the children become text, never markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// Fills a <details> when it is first opened.
function fillOnOpen(details, make) {
  details.addEventListener("toggle", () => details.append(make()), { once: true });
}

// A sequence diagram of messages, each of which opens to its fields.
// `steps` is a list of fixsafe.replay.views.TimelineStep, as JSON.
function drawTimeline(steps) {
  function drawFields(step) {
    const table = element("table");
    for (const [depth, startsEntry, tag, name, value, meaning] of step.fields ?? []) {
      const indent = depth ? "  ".repeat(depth - 1) + (startsEntry ? "- " : "  ") : "";
      const cells = [String(tag), indent + (name ?? ""), value, meaning ?? ""];
      table.append(element("tr", "", ...cells.map((text) => element("td", "", text))));
    }
    const place = element("p", "", `${step.file}:${step.line}`);
    return element("div", "timeline-fields", place, table, element("code", "", step.raw));
  }

  function drawStep(step, index) {
    const [day, clock] = (step.time ?? "T").replace("Z", "").split("T");
    const isNewDay = day && !steps[index - 1]?.time?.startsWith(day);
    const when = element("span", "timeline-when", isNewDay ? `${day}\n${clock}` : clock);
    const marks = (step.marks ?? []).map((kind) => element("span", "timeline-mark", kind));
    const title = element("strong", "", step.title);
    const label = element("span", "timeline-label", title, " ", step.summary, ...marks);
    const lane = element("span", "timeline-lane", label, element("span", "timeline-arrow"));
    const details = element("details", "timeline-step", element("summary", "", when, lane));
    details.classList.toggle("request", step.is_request);
    details.classList.toggle("marked", marks.length > 0);
    fillOnOpen(details, () => drawFields(step));
    return details;
  }

  const diagram = element("div", "timeline");
  if (steps.length) {
    const { sender, target, is_request } = steps[0];
    const names = is_request ? [sender, target] : [target, sender];
    const parties = names.map((name) => element("span", "", name));
    diagram.append(element("div", "timeline-parties", ...parties), ...steps.map(drawStep));
  }
  return diagram;
}
