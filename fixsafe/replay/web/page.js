
const AT_ONCE = { findings: 10, orders: 100 };
const { findings, proofs, orders, messages, layouts } = JSON.parse(
  document.getElementById("data").textContent,
);
const [search, rows, matches, moreFindings, moreOrders] = [
  "search", "rows", "matches", "more-findings", "more-orders",
].map((id) => document.getElementById(id));
const findingBoxes = [...document.querySelectorAll(".finding")];
const openOrders = new Set();
let matchingFindings = [];
let matchingOrders = [];
let shownOrders = 0;

function badge(word) {
  return element("span", `badge ${word}`, word);
}

function counted(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

function nameOf(order) {
  return order.cl_ord_id ?? order.key ?? order.order_id ?? "(no ID)";
}

// `shown` has some or all of `total` messages, as fixsafe.replay.page packs them.
function drawMessages(shown, total) {
  const steps = shown.map(([, number, ...marks]) => {
    const [layout, time, line, summary, values] = messages[number];
    const [sender, target, is_request, title, file, names] = layouts[layout];
    const fields = names.map((field, index) => [...field.slice(0, 4), values[index], field[5]]);
    const raw = fields.map(([, , tag, , value]) => `${tag}=${value}|`).join("");
    return { time, sender, target, is_request, title, summary, file, line, raw, fields, marks };
  });
  const diagram = drawTimeline(steps);
  const drawn = diagram.querySelectorAll(".timeline-step");
  let next = 0;
  [...shown, [total]].forEach(([place], index) => {
    if (place > next) diagram.insertBefore(drawCut(place - next, "here"), drawn[index] ?? null);
    next = place + 1;
  });
  return diagram;
}

function drawCut(count, where) {
  const text = `${counted(count, "message")} left out ${where}. fixsafe replay --order shows all.`;
  return element("p", "limit", text);
}

function drawStory(order) {
  const parts = (order.venue_orders ?? []).map(
    (part) => `${part.order_id} (${part.status}, ${part.filled_qty} filled)`,
  );
  const facts = [
    order.session,
    order.key && `key ${order.key}`,
    parts.length ? `at the venue: ${parts.join(", ")}` : order.order_id && `OrderID ${order.order_id}`,
    order.reason,
    order.lacks_ids && `the search knows only its first ${counted(order.ids.length, "ID")}`,
  ];
  const about = element("p", "muted", facts.filter(Boolean).join(" · "));
  const cell = element("td", "", about, drawMessages(order.timeline, order.messages));
  cell.colSpan = 6;
  return element("tr", "story", cell);
}

function drawRows(order) {
  const button = element("button", "", nameOf(order));
  button.ariaExpanded = String(openOrders.has(order));
  const filled = element("td", "number", order.filled_qty);
  filled.dataset.label = "filled";
  const row = element(
    "tr",
    "order",
    element("td", "", button),
    element("td", "time", (order.time ?? "").replace("T", " ").replace("Z", "")),
    element("td", "", [order.side, order.qty, order.symbol].filter(Boolean).join(" ")),
    filled,
    element("td", "", badge(order.status)),
    element("td", "", ...order.findings.map(badge)),
  );
  row.id = `order-${order.number}`;
  row.addEventListener("click", () => {
    if (openOrders.delete(order)) row.nextElementSibling.remove();
    else {
      openOrders.add(order);
      row.after(drawStory(order));
    }
    button.ariaExpanded = String(openOrders.has(order));
  });
  return openOrders.has(order) ? [row, drawStory(order)] : [row];
}

function showOrders(count) {
  rows.append(...matchingOrders.slice(shownOrders, count).flatMap(drawRows));
  shownOrders = Math.max(shownOrders, Math.min(count, matchingOrders.length));
  moreOrders.hidden = shownOrders === matchingOrders.length;
}

function showFindings(count) {
  const shown = new Set(matchingFindings.slice(0, count));
  for (const box of findingBoxes) box.hidden = !shown.has(box);
  moreFindings.hidden = shown.size === matchingFindings.length;
  moreFindings.textContent = `Show all ${counted(matchingFindings.length, "finding")}`;
}

// 0 for an order's own name, 1 for another of its IDs, 2 for a part of anything, or else -1.
function rank(order, wanted, words) {
  if (order.names.includes(wanted)) return 0;
  if (order.allIds.includes(wanted)) return 1;
  return words.every((word) => order.text.includes(word)) ? 2 : -1;
}

function filter() {
  const wanted = search.value.trim().toLowerCase();
  const words = wanted.split(/\s+/);
  const ranks = orders.map((order) => rank(order, wanted, words));
  matchingOrders = orders.filter((order) => ranks[order.number] >= 0);
  matchingOrders.sort((one, other) => ranks[one.number] - ranks[other.number]);
  matchingFindings = findingBoxes.filter(
    (box, index) =>
      findings[index].orders.some((number) => ranks[number] >= 0) ||
      words.every((word) => box.firstElementChild.textContent.toLowerCase().includes(word)),
  );
  const counts = [counted(matchingFindings.length, "finding"), counted(matchingOrders.length, "order")];
  matches.textContent = wanted && `${counts.join(" and ")} match “${search.value.trim()}”`;
  shownOrders = 0;
  rows.replaceChildren();
  showOrders(AT_ONCE.orders);
  showFindings(AT_ONCE.findings);
}

function focusOrder(order) {
  document.querySelector(`#order-${order.number} button`).focus();
}

function drawLink(order) {
  const link = element("a", "", `Order ${nameOf(order)}`);
  link.href = `#order-${order.number}`;
  link.addEventListener("click", () => {
    if (!matchingOrders.includes(order)) {
      search.value = "";
      filter();
    }
    showOrders(matchingOrders.indexOf(order) + 1);
    if (!openOrders.has(order)) document.getElementById(`order-${order.number}`).click();
    setTimeout(focusOrder, 0, order); // after the jump, which takes the focus away
  });
  return link;
}

// Drawn when first needed, as a page may have thousands.
function drawProof(box) {
  const index = findingBoxes.indexOf(box);
  const finding = findings[index];
  if (box.children.length > 1 || !finding.messages) return;
  const links = finding.orders.map((number) => drawLink(orders[number]));
  const proof = element("div", "proof", element("p", "links", ...links));
  proof.append(drawMessages(proofs[index] ?? [], finding.messages));
  if (finding.left_out) proof.append(drawCut(finding.left_out, "between these"));
  box.append(proof);
}

orders.forEach((order, number) => {
  const lowered = (words) => words.filter(Boolean).map((word) => word.toLowerCase());
  order.number = number;
  order.names = lowered([...order.chain, order.key, order.order_id]);
  order.allIds = lowered(order.ids);
  const words = lowered([order.symbol, order.side, order.status, order.session, ...order.findings]);
  order.text = [...order.names, ...order.allIds, ...words].join(" ");
});
for (const box of findingBoxes) {
  box.addEventListener("toggle", () => drawProof(box));
  if (box.open) drawProof(box);
}
search.addEventListener("input", () => {
  filter();
  const results = document.querySelector("main");
  if (results.getBoundingClientRect().top < 0) results.scrollIntoView();
});
moreOrders.addEventListener("click", () => {
  const next = matchingOrders[shownOrders];
  showOrders(shownOrders + AT_ONCE.orders);
  focusOrder(next);
});
moreFindings.addEventListener("click", () => {
  showFindings(Infinity);
  matchingFindings[AT_ONCE.findings].firstElementChild.focus();
});

// Paper has no buttons, so it gets every row and every proof.
addEventListener("beforeprint", () => {
  const closed = matchingFindings.filter((box) => !box.open);
  showOrders(Infinity);
  showFindings(Infinity);
  for (const box of closed) {
    drawProof(box);
    box.open = true;
  }
  addEventListener("afterprint", () => closed.forEach((box) => (box.open = false)), { once: true });
});
filter();
