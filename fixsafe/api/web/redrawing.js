// Changes the page under its reader. Focus, selection, what is open and the place on screen all stay.

const ITEMS = "tr[data-id], article[data-id], .timeline-step";
const LANDMARKS = `${ITEMS}, h2, h3, dd`;
const LAYOUTS = ["tight", "cramped"];
const NARROW = matchMedia("(max-width: 40rem)");

let focused = []; // where focus last was, outside the dialog that asks, and all that contained it
let beforeOrder = []; // likewise, outside the order's panel too
let isByKeyboard = false;

const topOf = (node) => node.getBoundingClientRect().top;
const kindOf = (node) => `${node.nodeName} ${node.dataset?.id ?? node.className}`;

// Makes a node's children look like these. Each is matched by its `data-id`, or else by its class.
export function patch(parent, wanted) {
  const unused = new Map();
  for (const node of [...parent.childNodes].reverse()) {
    (unused.get(kindOf(node)) ?? unused.set(kindOf(node), []).get(kindOf(node))).push(node);
  }
  const pairs = wanted.map((model) => [unused.get(kindOf(model))?.pop() ?? model, model]);
  for (const node of [...unused.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const [node, model] of pairs) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    if (node !== model) update(node, model);
  }
}

function update(node, model) {
  if (node instanceof Text) {
    if (node.data !== model.data) node.data = model.data;
  } else if (!node.matches(".timeline-step")) { // a message never changes, and fills itself in
    for (const name of ["className", "onclick", "ariaDisabled"]) if (node[name] !== model[name]) node[name] = model[name];
    patch(node, [...model.childNodes]);
  }
}

function isOnScreen(node) {
  const { top, bottom, height } = node.getBoundingClientRect();
  const bar = node.closest("dialog")?.querySelector(".top") ?? document.querySelector("header");
  return height > 0 && bottom > bar.offsetHeight && top < innerHeight;
}

// Runs `change`, and scrolls by as much as it has moved what is being read.
export function steadily(place, change) {
  const dialog = place.closest("dialog"), scope = dialog ?? document.querySelector("main");
  const scroller = dialog ?? document.scrollingElement, active = document.activeElement;
  const first = isByKeyboard && scope.contains(focused[0]) ? [focused[0]] : [];
  // What was opened is being read, whatever is above it. The last one touched comes first.
  const opened = [...focused, ...scope.querySelectorAll("details")].filter((node) => node.matches("details[open]") && scope.contains(node));
  const others = scroller.scrollTop > 0 ? scope.querySelectorAll(LANDMARKS) : [];
  const marks = [...first, ...opened, ...others].filter(isOnScreen).map((node) => [node, topOf(node)]);
  change();
  const [mark, top] = marks.find(([node]) => node.getClientRects().length) ?? [];
  const content = dialog?.lastElementChild ?? scope;
  const shift = () => (mark ? Math.trunc(topOf(mark) - top) : 0);
  content.style.marginBottom = "";
  if (shift()) scroller.scrollTop += shift();
  if (shift() > 0) { // the page ends too soon to scroll that far
    content.style.marginBottom = `${Math.max(0, innerHeight - content.getBoundingClientRect().bottom) + shift()}px`;
    scroller.scrollTop += shift();
  }
  if (active === focused[0]) restoreFocus();
}

export function redraw(place, ...content) {
  steadily(place, () => {
    place.hidden = !content.length;
    patch(place, content);
    if (place.matches(".list")) fit(place);
  });
}

// A table that is too wide loses a column, and then becomes cards, so that nothing in it is ever cut.
function fit(list) {
  const { scrollTop } = list;
  list.classList.remove(...LAYOUTS);
  for (const layout of LAYOUTS) list.classList.toggle(layout, NARROW.matches || list.scrollWidth > list.clientWidth);
  list.scrollTop = scrollTop;
}

// If a button has gone, focus stays in its row or section. It never lands on another action.
function restoreFocus() {
  if (document.querySelector("#ask[open]")) return;
  for (const node of focused.filter((one) => one.getClientRects().length)) {
    const heir = node.matches(ITEMS) ? node.querySelector(".key") ?? node : node;
    heir.focus({ preventScroll: true });
    if (document.activeElement === heir) return;
  }
}

// The ids of the items that must stay, although newer ones have pushed them off their page.
export function inUse(place) {
  const isAtHand = document.activeElement === focused[0] || document.querySelector("dialog[open]");
  const isBeingRead = topOf(place) < 0 || (isByKeyboard && isAtHand && focused.includes(place)), selection = getSelection();
  const isUsed = (item) => (isAtHand && [...focused, ...beforeOrder].includes(item))
    || (isBeingRead && isOnScreen(item))
    || (!selection.isCollapsed && selection.containsNode(item, true))
    || item.open;
  return new Set([...place.querySelectorAll(ITEMS)].filter(isUsed).map((item) => Number(item.dataset.id)));
}

for (const type of ["resize", "afterprint"]) {
  addEventListener(type, () => document.querySelectorAll(".list").forEach((list) => steadily(list, () => fit(list))));
}
addEventListener("focusin", (event) => {
  if (event.target.closest("#ask")) return;
  focused = event.composedPath().filter((node) => node instanceof HTMLElement);
  if (!event.target.closest("#order")) beforeOrder = focused;
  isByKeyboard = event.target.matches(":focus-visible:not([tabindex])");
});
// A dialog gives focus back to the button that opened it, which may have gone meanwhile.
addEventListener("close", ({ target: dialog }) => {
  if (dialog.open) return;
  if (dialog.id === "order" && dialog.contains(focused[0])) focused = beforeOrder;
  restoreFocus();
}, true);
