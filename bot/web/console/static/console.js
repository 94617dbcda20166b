// Sends forms without leaving the page, so that a refusal loses nothing that was typed, and keeps a click from
// pressing a button that has only just moved under the pointer.

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const parsed = (html) => new DOMParser().parseFromString(html, "text/html");

/** Lets a page's own script take part in sending a form. Returns false if a listener cancelled the event. */
const announce = (target, name, detail) =>
  target.dispatchEvent(new CustomEvent(`purser:${name}`, { detail, bubbles: true, cancelable: true }));

const SETTLE_MS = 600; // longer than it takes a person to notice that the page has changed
const LAST_PRESS = "purser:last-press";
const settling = new Map(); // by `purpose`, the timer after which a button that has moved takes clicks again
let pressedAt = null; // where the pointer was, if the last click sent a form

const submitButtons = () => all("form[method=post] button").filter((button) => button.type === "submit");

/** Names what a button does. Unlike the element, this stays the same when the page is redrawn. */
const purpose = (button) => [button.form?.getAttribute("action"), button.name, button.value].join(" ");

function disableSettlingButtons() {
  for (const button of submitButtons()) button.ariaDisabled = settling.has(purpose(button)) ? "true" : null;
}

function letSettle(button) {
  const name = purpose(button);
  clearTimeout(settling.get(name));
  const release = () => {
    settling.delete(name);
    disableSettlingButtons();
  };
  settling.set(name, setTimeout(release, SETTLE_MS));
}

/** Runs `change`. Each button that it adds or moves then ignores clicks for a moment, since nobody aimed at it. */
function changingLayout(change) {
  const places = () => submitButtons().map((button) => [button, button.getBoundingClientRect()]);
  const before = places().map(([button, place]) => [purpose(button), place]);
  change();
  for (const [button, now] of places()) {
    const isNear = (was) => Math.abs(now.x - was.x) <= now.width / 2 && Math.abs(now.y - was.y) <= now.height / 2;
    if (!before.some(([name, was]) => name === purpose(button) && isNear(was))) letSettle(button);
  }
  disableSettlingButtons();
}

/** Swallows the rest of a double-click on a form's button, and a click on a button that is still settling. */
function ignoreStrayClick(event) {
  const button = event.target.closest("button");
  const sends = submitButtons().includes(button);
  const isRepeat = event.detail > 1 && (sends || pressedAt);
  // A press by keyboard has a `detail` of 0. It goes to the focused button, wherever that has moved.
  if (isRepeat || (event.detail && sends && button.ariaDisabled)) {
    event.preventDefault();
    event.stopPropagation();
  } else {
    pressedAt = event.detail && sends ? [event.clientX, event.clientY] : null;
  }
}

/** After a form has led to this page, the pointer may rest on another button, such as that of the next row. */
function settleUnderLastPress() {
  const place = JSON.parse(sessionStorage.getItem(LAST_PRESS));
  sessionStorage.removeItem(LAST_PRESS);
  const button = place && document.elementFromPoint(...place)?.closest("button");
  if (!button) return;
  letSettle(button);
  disableSettlingButtons();
}

/** Replaces an element, keeping what the person had opened, scrolled, typed or focused in it. */
function swap(old, fresh, { keepTyped = false, focus = "" } = {}) {
  const focused = focus || (old.contains(document.activeElement) ? document.activeElement.id : "");
  const link = !focused && old.contains(document.activeElement) && document.activeElement.href; // few have an id
  const before = all("details[id], input[id], .canvas[id]", old).map((element) => [element, element.scrollLeft]);
  old.replaceWith(fresh);
  for (const [was, scrollLeft] of before) {
    const now = document.getElementById(was.id);
    if (!now) continue;
    if (was.matches("details")) now.open = was.open;
    if (was.matches("input") && keepTyped) now.value = was.value;
    now.scrollLeft = scrollLeft;
  }
  if (focused) document.getElementById(focused)?.focus({ preventScroll: !focus });
  if (link) all("a", fresh).find(({ href }) => href === link)?.focus({ preventScroll: true });
}

/** Shows a refusal or a fault in the form that met it. */
function showProblem(form, text) {
  const problem = Object.assign(document.createElement("p"), { className: "callout is-failed problem", role: "alert" });
  problem.textContent = text;
  changingLayout(() => {
    if (!form.isConnected) document.body.append(problem); // a live redraw has replaced the form meanwhile
    else if (form.matches(".panel")) form.querySelector("header").after(problem);
    else if (form.matches(".stack")) form.lastElementChild.before(problem);
    else if (form.matches(".card, .callout")) form.append(problem);
    else document.body.append(problem);
    problem.scrollIntoView({ block: "center" });
  });
}

async function send(form, submitter) {
  if (!announce(form, "submit", { submitter })) return;
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  changingLayout(() => all(".problem").forEach((problem) => problem.remove()));
  const fields = new FormData(form, submitter);
  form.ariaBusy = "true";
  announce(form, "sent", { fields });
  try {
    const response = await fetch(form.getAttribute("action"), {
      method: "POST",
      headers: { "Purser-Scripted": "1" },
      body: form.enctype === "multipart/form-data" ? fields : new URLSearchParams(fields),
    });
    const next = response.headers.get("Location");
    if (next && next === location.pathname && document.querySelector("[data-live]")) {
      form.reset(); // the stream shows the result
    } else if (next) {
      form.classList.remove("unsaved");
      sessionStorage.setItem(LAST_PRESS, JSON.stringify(pressedAt));
      location.assign(next);
      return;
    } else if (response.headers.get("Content-Type")?.startsWith("text/html") && response.status < 500) {
      const fresh = parsed(await response.text()).querySelector("main");
      announce(form, "redraw", { fresh, fields });
      changingLayout(() => swap(document.querySelector("main"), fresh, { focus: submitter?.dataset.then }));
    } else {
      showProblem(form, response.status > 500 ? "Purser is not answering. Try again." : await response.text());
    }
  } catch {
    showProblem(form, "Purser can't be reached. Try again.");
  }
  form.ariaBusy = null;
  announce(document, "done", { form, submitter });
}

document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  event.preventDefault();
  send(event.target, event.submitter);
});

document.addEventListener("click", ignoreStrayClick, { capture: true });
document.addEventListener("click", ({ target }) => {
  document.querySelector("body > .problem")?.remove();
  const opener = target.closest("[data-open]");
  if (opener) document.getElementById(opener.dataset.open).showModal();
  if (target.closest("[data-close]")) target.closest("dialog").close();
  const node = target.closest("a.node");
  if (node) document.getElementById(node.hash.slice(1)).open = true;
});

document.addEventListener("input", ({ target }) => target.closest(".panel")?.classList.add("unsaved"));
document.addEventListener("focusin", ({ target }) => target.matches("input[readonly]") && target.select());
addEventListener("beforeunload", (event) => document.querySelector(".unsaved") && event.preventDefault());
addEventListener("pageshow", () => all("form[aria-busy]").forEach((form) => (form.ariaBusy = null)));

const sections = document.querySelector(".side nav");
const current = sections?.querySelector("[aria-current]");
if (current) sections.scrollLeft = current.offsetLeft - (sections.clientWidth - current.offsetWidth) / 2;
// On a phone the canvas fills the screen, and the part that was opened would be out of sight below it.
if (location.search.includes("panel=") && matchMedia("(max-width: 820px)").matches) {
  document.getElementById("panel")?.scrollIntoView();
}
settleUnderLastPress();

const run = document.querySelector("[data-live]");
if (run) {
  // The query names the build, without which a browser could keep an older copy of the file.
  const { follow } = await import(`./live.js${new URL(import.meta.url).search}`);
  follow(run, (pairs) => changingLayout(() => pairs.forEach(([old, fresh]) => swap(old, fresh, { keepTyped: true }))));
}
