// What every page shares. Behaviour is attached by data- attributes, since no script is inline.

function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

on("click", "[data-confirm]", (button) => button.nextElementSibling.showModal());

on("change", "form.filters select, [data-submit]", (control) => control.form.requestSubmit());

on("click", "[data-copy]", async (button) => {
  const text = button.previousElementSibling;
  getSelection().selectAllChildren(text);
  // Browsers offer the clipboard only over HTTPS or on localhost.
  if (navigator.clipboard) await navigator.clipboard.writeText(text.textContent);
  else document.execCommand("copy");
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
});

on("click", "[data-panels] button", (chosen) => {
  const panels = chosen.parentElement.nextElementSibling.children;
  [...chosen.parentElement.children].forEach((button, at) => {
    button.ariaPressed = button === chosen;
    panels[at].hidden = button !== chosen;
  });
});

on("click", "[data-theme-switch]", () => {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme ?? system) === "dark" ? "light" : "dark";
  document.cookie = `synapass_theme=${dataset.theme}; path=/console; max-age=31536000; samesite=lax`;
});

on("click", "[data-row]", (button) => {
  const rows = button.closest("[data-rows]");
  const row = button.closest("li");
  const move = button.dataset.row;
  if (move === "add") return addRow(rows);
  if (move === "up") row.previousElementSibling?.before(row);
  if (move === "down") row.nextElementSibling?.after(row);
  if (move === "remove") row.remove();
  (button.isConnected ? button : rows.lastElementChild).focus();
});

function addRow(rows) {
  const list = rows.querySelector("ol");
  // No number is used twice: the server matches a row to what it held by its number.
  const number = 1e6 + Math.floor(Math.random() * 1e8);
  const blank = rows.querySelector(":scope > template").innerHTML;
  list.insertAdjacentHTML("beforeend", blank.replaceAll("__row__", number));
  list.lastElementChild.querySelector("input:not([type=hidden]), select").focus();
}

const question = document.getElementById("question");
on("submit", "form[data-ask]", (form, event) => {
  if (question.returnValue === "yes") return;
  event.preventDefault();
  question.querySelector("p").textContent = form.dataset.ask;
  if (event.submitter) question.querySelector("[value=yes]").textContent = event.submitter.textContent;
  question.onclose = () => {
    if (question.returnValue === "yes") form.requestSubmit(event.submitter);
    question.returnValue = "";
  };
  question.showModal();
});

// Signs in without leaving the page that holds a form, and then sends that form on.
on("submit", "form[data-resume]", async (form, event) => {
  event.preventDefault();
  const body = JSON.stringify(Object.fromEntries(new FormData(form)));
  try {
    const answer = await fetch("/admin/v1/auth/login", { method: "POST", body });
    if (!answer.ok) throw new Error((await answer.json()).error.message);
    form.reset();
    document.getElementById(form.dataset.resume).requestSubmit();
  } catch ({ message }) {
    const textContent = message[0].toUpperCase() + message.slice(1);
    Object.assign(form.previousElementSibling, { textContent, hidden: false });
  }
});

// A second click must not mint a second key.
on("submit", "form[method=post]", (form, event) => {
  if (event.defaultPrevented || event.submitter?.formMethod === "dialog") return;
  if (form.ariaBusy) event.preventDefault();
  form.ariaBusy = "true";
});
addEventListener("pageshow", () => {
  for (const form of document.forms) form.ariaBusy = null;
});

const once = document.querySelector("[data-once]");
if (once) {
  history.replaceState(null, "", once.dataset.once);
  once.querySelector("[data-copy]").focus();
  addEventListener("pagehide", () => document.querySelector("main").replaceChildren());
  addEventListener("pageshow", (event) => event.persisted && location.reload());
}

document.querySelector("[aria-invalid]")?.focus();
