// Keeps the page current. It polls one cheap answer, and reloads the rest only if the number of
// the last event has moved. So a burst of events costs the gateway no more than a single one.

import * as asking from "./actions.js";
import * as drawing from "./drawing.js";
import { Refusal, get, orderPath, takeTokenFromAddress, token } from "./link.js";

const POLL_MS = 500;
const REST_PER_WORK = 10; // after a costly load, a panel rests this many times as long
const REST_MS_MAX = 10_000;
const TYPING_MS = 200;
const PAGE_SIZE = 50;
const MANY_DOUBTS = 200; // each adds to the work for positions

const byId = (id) => document.getElementById(id);
const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
const view = {
  lastEvent: null,
  heardAt: null,
  sessions: null, // as last drawn
  doubts: 0,
  pages: [""], // the blotter's cursors, up to the page that is shown
  next: null,
  shown: null, // the order whose details are open
  details: null,
  isPressing: false,
};

// A part of the page. `load` is told how to ask whether its answer is still wanted.
class Panel {
  constructor(load, draw, isCostly = () => false) {
    Object.assign(this, { load, draw, isCostly, round: 0, restUntil: 0, seen: null, drawn: null, failure: null });
  }

  refresh() {
    if (this.seen !== view.lastEvent && performance.now() >= this.restUntil) this.reload();
  }

  async reload() {
    const round = ++this.round, began = performance.now(), event = view.lastEvent;
    const isWanted = () => round === this.round;
    this.restUntil = Infinity;
    try {
      const data = await this.load(isWanted), text = JSON.stringify(data);
      if (!isWanted()) return;
      this.failure = null;
      // Rows must not move between the press and the release of a click.
      if (!view.isPressing) {
        if (text !== this.drawn) this.draw(data);
        [this.drawn, this.seen] = [text, event];
      }
    } catch (error) {
      if (!isWanted()) return;
      [this.failure, this.seen] = [error, null];
    }
    const now = performance.now();
    this.restUntil = this.isCostly() ? now + Math.min(REST_PER_WORK * (now - began), REST_MS_MAX) : 0;
  }
}

// Replaces a part's content, and keeps the keyboard's place in it.
function fill(id, content) {
  const place = byId(id), focused = document.activeElement;
  const wanted = place.contains(focused) && focused.className === "key" && focused.textContent;
  place.replaceChildren(content);
  [...place.querySelectorAll(".key")].find((key) => key.textContent === wanted)?.focus({ preventScroll: true });
}

const actions = {
  cancel: asking.cancel,
  resolve: asking.resolve,
  close: () => byId("order").close(),
  open(order) {
    [view.shown, panels.order.drawn] = [order, null];
    fill("order", element("p", "muted", "Loading…"));
    byId("order").showModal();
    panels.order.reload();
  },
};

// The gateway searches a few thousand orders at a time.
async function loadBlotter(isWanted) {
  const query = { search: byId("search").value, status: byId("status").value, before: view.pages.at(-1) };
  const orders = [];
  while (true) {
    const page = await get("blotter", { ...query, limit: PAGE_SIZE - orders.length });
    orders.push(...page.orders);
    if (orders.length === PAGE_SIZE || !page.next || !isWanted()) return { ...page, orders };
    query.before = page.next;
  }
}

async function loadOrder() {
  if (!byId("order").open) return null;
  const path = orderPath(view.shown), order = await get(path);
  const isSame = panels.order.drawn && JSON.stringify(order) === JSON.stringify(view.details?.order);
  if (isSame && order.status !== "in_doubt") return view.details; // a doubt's story grows all the same
  const [story, timeline] = await Promise.all([get(`${path}/story`), get(`${path}/timeline`)]);
  return (view.details = { order, ...story, ...timeline });
}

const panels = {
  doubts: new Panel(() => get("doubts"), (data) => {
    view.doubts = data.total;
    byId("doubts").hidden = !data.total;
    document.title = data.total ? `${data.total} in doubt · fixsafe` : "fixsafe";
    fill("doubts", drawing.drawDoubts(data, actions));
  }),
  halt: new Panel(() => get("halt"), ({ halted, since, reason }) => {
    byId("halted").hidden = byId("resume").hidden = !halted;
    byId("halt").hidden = halted;
    if (halted) byId("halted").textContent = `Halted since ${drawing.when(since)}: ${reason}`;
  }),
  positions: new Panel(() => get("positions"), (data) => fill("positions", drawing.drawPositions(data.positions)), () => view.doubts > MANY_DOUBTS),
  blotter: new Panel(loadBlotter, ({ orders, next, total }) => {
    view.next = next;
    fill("blotter", drawing.drawBlotter(orders, actions));
    byId("total").textContent = total.toLocaleString("en");
    byId("blotter-note").textContent = orders.length ? "" : total ? "No order matches." : "There is no order yet.";
    byId("older").disabled = !next;
    byId("newer").disabled = view.pages.length === 1;
  }, () => byId("search").value || byId("status").value),
  order: new Panel(loadOrder, (data) => data && fill("order", drawing.drawOrder(data, actions))),
};

function turnTo(pages) {
  [view.pages, panels.blotter.drawn] = [pages, null];
  byId("older").disabled = byId("newer").disabled = true;
  byId("blotter-note").textContent = "Searching…";
  panels.blotter.reload();
}

function showLink(problem) {
  document.body.classList.toggle("stale", Boolean(problem));
  Object.assign(byId("link"), { hidden: false, className: `badge ${problem ? "lost" : "live"}`, textContent: problem ? "not live" : "live" });
  Object.assign(byId("lost"), { hidden: !problem, textContent: problem ?? "" });
}

function showSignIn(isNeeded) {
  byId("sign-in").hidden = !isNeeded;
  document.querySelector("main").hidden = byId("controls").hidden = isNeeded;
  if (!isNeeded) return;
  for (const id of ["link", "lost", "halted"]) byId(id).hidden = true;
  for (const id of ["order", "ask"]) byId(id).close();
  for (const panel of Object.values(panels)) panel.seen = panel.drawn = null;
}

async function poll() {
  const given = token.get();
  if (!given) return showSignIn(true);
  try {
    const answer = await get("sessions");
    [view.lastEvent, view.heardAt] = [answer.last_event, new Date().toISOString()];
    showSignIn(false);
    const text = JSON.stringify(answer.sessions);
    if (text !== view.sessions) fill("sessions", drawing.drawSessions(answer.sessions));
    view.sessions = text;
    const failure = Object.values(panels).find((panel) => panel.failure)?.failure;
    showLink(failure ? `Part of this page is out of date: ${failure.message}` : null);
    for (const panel of Object.values(panels)) panel.refresh();
  } catch (error) {
    if (error instanceof Refusal && error.status === 401) {
      if (token.get() === given) token.forget();
      byId("sign-in-problem").textContent = "The gateway refused that token.";
      return showSignIn(true);
    }
    const age = view.heardAt ? ` What you see is from ${drawing.when(view.heardAt)}.` : "";
    showLink(`Lost the gateway.${age} Trying again…`);
    for (const panel of Object.values(panels)) panel.seen = null;
  }
}

function listen() {
  let typing;
  const on = (id, type, act) => byId(id).addEventListener(type, act);
  on("sign-in", "submit", (event) => {
    event.preventDefault();
    token.set(byId("token").value);
    byId("token").value = byId("sign-in-problem").textContent = "";
  });
  on("sign-out", "click", () => {
    token.forget();
    location.reload();
  });
  on("halt", "click", asking.halt);
  on("resume", "click", asking.resume);
  on("cancel-all", "click", asking.cancelAll);
  on("search", "input", () => {
    clearTimeout(typing);
    typing = setTimeout(turnTo, TYPING_MS, [""]);
  });
  on("status", "change", () => turnTo([""]));
  on("older", "click", () => turnTo([...view.pages, view.next]));
  on("newer", "click", () => turnTo(view.pages.slice(0, -1)));
  document.addEventListener("acted", () => Object.values(panels).forEach((panel) => panel.reload()));
  document.addEventListener("pointerdown", (event) => (view.isPressing = event.button === 0 && event.target.tagName === "BUTTON"));
  for (const type of ["pointerup", "pointercancel", "blur"]) addEventListener(type, () => (view.isPressing = false));
  addEventListener("hashchange", takeTokenFromAddress);
}

takeTokenFromAddress();
listen();
while (true) {
  await poll();
  await sleep(POLL_MS);
}
