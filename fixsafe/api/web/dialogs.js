// Each open dialog has an entry in the browser's history, so that Back closes it.

const open = [];
let steps = Promise.resolve(); // going back takes a while, and the next entry must wait for it
let wentBack = null;

export function show(dialog) {
  dialog.showModal();
  if (open.includes(dialog)) return;
  open.push(dialog);
  steps = steps.then(() => history.pushState(null, ""));
}

function dropEntry({ target: dialog }) {
  if (dialog.open || !open.includes(dialog)) return;
  open.splice(open.indexOf(dialog), 1);
  steps = steps.then(() => new Promise((done) => {
    wentBack = done;
    history.back();
  }));
}

history.scrollRestoration = "manual";
addEventListener("close", dropEntry, true);
addEventListener("popstate", () => {
  if (wentBack) wentBack();
  else open.pop()?.close();
  wentBack = null;
});
