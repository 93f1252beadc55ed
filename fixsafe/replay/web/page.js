
const ROWS_AT_ONCE = 100;
const { orders, evidence } = JSON.parse(document.getElementById("data").textContent);
const [search, rows, more, matches] = ["search", "rows", "more", "matches"].map((id) =>
  document.getElementById(id),
);
let matching = [];
let shown = 0;

function badge(word) {
  return element("span", `badge ${word}`, word);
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
    order.left_out && `${order.left_out} messages in the middle are left out; --order shows all`,
  ];
  const about = element("p", "muted", facts.filter(Boolean).join(" · "));
  const cell = element("td", "", about, drawTimeline(order.timeline));
  cell.colSpan = 6;
  return element("tr", "story", cell);
}

function drawRow(order) {
  const button = element("button", "", order.cl_ord_id ?? order.key ?? order.order_id ?? "(no ID)");
  button.ariaExpanded = "false";
  const row = element(
    "tr",
    "order",
    element("td", "", button),
    element("td", "", (order.time ?? "").replace("T", " ").replace("Z", "")),
    element("td", "", [order.side, order.qty, order.symbol].filter(Boolean).join(" ")),
    element("td", "number", order.filled_qty),
    element("td", "", badge(order.status)),
    element("td", "", ...order.findings.map(badge)),
  );
  row.addEventListener("click", () => {
    const opens = button.ariaExpanded === "false";
    button.ariaExpanded = String(opens);
    if (opens) row.after(drawStory(order));
    else row.nextElementSibling.remove();
  });
  return row;
}

function showMore() {
  rows.append(...matching.slice(shown, (shown += ROWS_AT_ONCE)).map(drawRow));
  more.hidden = shown >= matching.length;
}

function searchText(order) {
  const orderIds = (order.venue_orders ?? []).map((part) => part.order_id);
  const words = [order.key, order.order_id, order.symbol, order.side, order.status, order.session];
  return [...order.chain, ...orderIds, ...words, ...order.findings].join(" ").toLowerCase();
}

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  matching = orders.filter((order) => words.every((word) => searchText(order).includes(word)));
  matches.textContent = `${matching.length} of ${orders.length}`;
  shown = 0;
  rows.replaceChildren();
  showMore();
}

document.querySelectorAll(".finding").forEach((details, index) => {
  details.append(drawTimeline(evidence[index]));
});
search.addEventListener("input", filter);
more.addEventListener("click", showMore);
filter();
