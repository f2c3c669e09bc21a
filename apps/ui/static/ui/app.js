// The little that pages need beyond htmx. Each behaviour is switched on by a data- attribute.
"use strict";

const on = (type, selector, handle) =>
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
const dialog = document.getElementById("dialog");

// Menus close on a click elsewhere, on a choice, and on Escape.
const openMenus = () => document.querySelectorAll("details.menu[open]");
document.addEventListener("click", (event) => {
  for (const menu of openMenus()) menu.open = menu.contains(event.target) && !event.target.closest("a");
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "Escape") return;
  for (const menu of openMenus()) {
    menu.open = false;
    menu.querySelector("summary").focus();
  }
});

on("click", "[data-toggle]", (button) =>
  button.setAttribute("aria-expanded", button.getAttribute("aria-expanded") !== "true"),
);

on("click", "a[data-dialog]", (link, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  // The filters may have changed since the link was written.
  const url = new URL(link.href);
  if (url.searchParams.get("next")?.split("?")[0] === location.pathname) {
    url.searchParams.set("next", location.pathname + location.search);
  }
  htmx.ajax("GET", url.href, { source: "#dialog-content", target: "#dialog-content" }).catch(() => {}); // failures.js says so
});
on("click", "dialog [data-close]", (_, event) => {
  event.preventDefault();
  if (!savingForm()) dialog.close();
});
// A dialog stays until its save is answered. If it is forced shut, the answer must not land in the next one.
const savingForm = () => dialog.querySelector("form.htmx-request");
dialog?.addEventListener("cancel", (event) => savingForm() && event.preventDefault());
dialog?.addEventListener("close", () => {
  if (savingForm()) htmx.trigger(savingForm(), "htmx:abort");
  if (dialog.querySelector("[data-page-changed]")) location.reload();
  dialog.firstElementChild.replaceChildren();
});

// The browser's Back button can bring a page back as it was left, with a form that takes no clicks.
addEventListener("pageshow", () => {
  for (const form of document.forms) form.inert = false;
});

// Removing something from its own page leads back to its list, with the filters that it was found by.
addEventListener("pagehide", () => {
  if (document.querySelector("form.filters")) sessionStorage.lastList = location.pathname + location.search;
});
on("htmx:beforeOnLoad", "form", (form, event) => {
  const next = event.detail.xhr.getResponseHeader("HX-Redirect");
  form.inert = Boolean(next); // it is saved, and takes no more clicks while the next page loads
  const isRemoval = form.querySelector(".form-actions button")?.matches(".danger");
  if (next && isRemoval && next !== location.pathname && sessionStorage.lastList?.startsWith(`${next}?`)) {
    event.preventDefault();
    location.href = sessionStorage.lastList;
  }
});

on("click", "[data-copy]", async (button) => {
  const text = button.parentElement.querySelector("pre");
  getSelection().selectAllChildren(text);
  // Browsers offer the clipboard only over HTTPS and on localhost. Elsewhere the text is left selected.
  await navigator.clipboard?.writeText(text.textContent);
  button.querySelector("span").textContent = navigator.clipboard ? "Copied" : "Selected";
});

on("click", "[data-fill]", (button) => {
  const input = document.getElementById(button.dataset.fill);
  input.value = button.value;
  input.dispatchEvent(new Event("input", { bubbles: true }));
  input.focus();
});

async function showAmount(input) {
  if (!input.nextElementSibling?.matches("output")) {
    input.after(Object.assign(document.createElement("output"), { className: "understood" }));
  }
  const text = input.value;
  const nothing = { understood: true, text: "" };
  const asked = text.trim() && fetch(`${input.dataset.amount}?${new URLSearchParams({ text })}`);
  const answer = asked ? await asked.then((response) => response.json()).catch(() => nothing) : nothing;
  if (input.value !== text) return;
  input.parentElement.querySelector(".error")?.remove();
  input.removeAttribute("aria-invalid");
  input.nextElementSibling.textContent = answer.text;
  input.nextElementSibling.classList.toggle("unclear", !answer.understood);
}
on("input", "[data-amount]", showAmount);
htmx.onLoad((content) => {
  for (const input of content.querySelectorAll("[data-amount]:not([aria-invalid])")) {
    if (/[^\d,]/.test(input.value)) showAmount(input);
  }
});

// A form that asks again must not take the rest of a double click, or a second Enter, for its answer.
function holdForAMoment(root) {
  const actions = root.querySelector("form:has([role=alert]) .form-actions");
  actions?.classList.add("settling");
  setTimeout(() => actions?.classList.remove("settling"), 600);
}
on("htmx:confirm", "form:has(.settling)", (form, event) => event.target === form && event.preventDefault());

// What was to be confirmed may no longer hold once the form is changed. Saving asks again if it does.
on("input", "form:has(button[name=confirmed])", (form) => {
  for (const part of form.querySelectorAll("button[name=confirmed], [data-warnings]")) part.remove();
});

// A part of a form that the server draws again keeps what was typed into it while it was on its way.
on("htmx:beforeSwap", "form[hx-post] [id]", (part, { detail }) => {
  if (detail.requestConfig.verb !== "post") return;
  const sent = detail.requestConfig.formData;
  const typed = [...part.querySelectorAll("input[type=text]")].filter((input) => input.value !== sent.get(input.name));
  const form = part.closest("form");
  queueMicrotask(() => {
    for (const { name, value } of typed) if (form.elements[name]) form.elements[name].value = value;
  });
});

function focusMistake(root) {
  root.querySelector(".form [role=alert]")?.scrollIntoView({ block: "center" });
  root.querySelector(".form [aria-invalid=true]")?.focus();
}
focusMistake(document);
document.addEventListener("htmx:afterSwap", ({ target }) => {
  if (["main", "standalone"].includes(target.id)) focusMistake(document);
  if (["main", "dialog-content"].includes(target.id)) holdForAMoment(document.getElementById(target.id));
  if (target.id !== "dialog-content") return;
  if (!dialog.open) dialog.showModal();
  if (!dialog.contains(document.activeElement)) dialog.querySelector("input:not([type=hidden]), select, button").focus();
  focusMistake(dialog);
});

// A table that has to scroll sideways can be reached, and so scrolled, by keyboard.
const markScrollingTables = () => {
  for (const box of document.querySelectorAll(".table")) if (box.scrollWidth > box.clientWidth) box.tabIndex = 0;
};
for (const type of ["load", "resize", "htmx:afterSettle"]) addEventListener(type, markScrollingTables);

// Filters that are not set stay out of the URL.
on("htmx:configRequest", "form.filters", (_, { detail }) => {
  for (const [name, value] of [...detail.formData]) if (value === "") detail.formData.delete(name);
});

for (const select of document.querySelectorAll("form:not([data-sent]) [data-local-timezone]")) {
  const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
  if ([...select.options].some((option) => option.value === timeZone)) select.value = timeZone;
}
