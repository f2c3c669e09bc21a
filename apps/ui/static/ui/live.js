// Keeps each element with `data-live` up to date by reading the page again, without getting in the person's way.
"use strict";

const SECONDS_TO_ANSWER = 8;
const SECONDS_BETWEEN_COUNTS = 15;
const CONTROLS = "a[href], button";

let pointer = null;
document.addEventListener("pointermove", ({ clientX, clientY }) => (pointer = [clientX, clientY]));
document.documentElement.addEventListener("pointerleave", () => (pointer = null));

// From a keystroke in the filters until their results are in, the page's URL is behind what was typed.
let isFiltering = false;
let failedFilters = null;
on("input", "form.filters", () => (isFiltering = true));
on("htmx:afterRequest", "form.filters", (form, { detail }) => {
  const sent = detail.requestConfig.unfilteredFormData ?? detail.requestConfig.formData;
  failedFilters = detail.xhr.status >= 500 || (!detail.xhr.status && !form.matches(".htmx-request")) ? form : null;
  isFiltering = [...new FormData(form)].some(([name, value]) => value !== "" && !sent.getAll(name).includes(value));
});

const identity = (control) => control.getAttribute("href")?.split("?")[0] ?? control.outerHTML;

// What a click would now act on: the buttons of the row or card under the pointer.
function actionsUnderPointer() {
  const rows = ":is(tr, li):has(.button), .card:not(:has(tr .button)), .page-head";
  const row = pointer && document.elementFromPoint(...pointer)?.closest(rows);
  return row ? [...row.querySelectorAll(".button")].map(identity).join() : "";
}

function isInUse(region) {
  const selection = getSelection();
  return (
    region.querySelector(":is(input, select, textarea):focus, :is(a, button):active, details[open]") ||
    (!selection.isCollapsed && selection.containsNode(region, true))
  );
}

// Returns whether the region is now up to date.
function replace(region, fresh) {
  const html = fresh.outerHTML;
  if (html === (region.renderedAs ?? region.outerHTML)) return true;
  if (isInUse(region)) return false;
  const focused = region.contains(document.activeElement) && document.activeElement;
  const tables = [...region.querySelectorAll(".table")];
  const scrolls = tables.map((box) => box.scrollLeft);
  const aimedAt = actionsUnderPointer();
  const put = (from, to) => {
    from.replaceWith(to);
    to.querySelectorAll(".table").forEach((box, index) => (box.scrollLeft = scrolls[index] ?? 0));
  };

  put(region, fresh);
  const hasMoved = aimedAt && ![aimedAt, ""].includes(actionsUnderPointer());
  const shown = hasMoved ? region : fresh;
  if (hasMoved) put(fresh, region);
  else fresh.renderedAs = html;
  htmx.process(shown);
  markScrollingTables();
  if (focused) {
    const same = [...shown.querySelectorAll(CONTROLS)].find((control) => identity(control) === identity(focused));
    const next = same ?? shown.querySelectorAll(".table")[tables.indexOf(focused)];
    (next ?? Object.assign(shown, { tabIndex: -1 })).focus({ preventScroll: true });
  }
  return !hasMoved;
}

async function refresh(isWholePage) {
  const url = location.href;
  const headers = { "HX-Request": "true", ...(isWholePage ? {} : { "HX-Target": "sections" }) };
  const response = await fetch(url, { headers, signal: AbortSignal.timeout(SECONDS_TO_ANSWER * 1000) });
  const text = await response.text();
  if (response.status >= 500) throw new Error(response.statusText);
  showStale(false);
  if (dialog.open || isFiltering || url !== location.href) return;
  // The session has ended, or what the page shows is gone. The page as a whole says which.
  if (response.status !== 200) return isWholePage && location.reload();

  const page = new DOMParser().parseFromString(text, "text/html");
  const regions = [...document.querySelectorAll("[data-live], #page-title, #page-description, #sections")];
  const results = regions.map((region) => {
    const fresh = page.getElementById(region.id);
    return !fresh || replace(region, document.adoptNode(fresh));
  });
  document.getElementById("paused").hidden = results.every(Boolean);
}

(async () => {
  while (dialog) {
    const periods = () => [...document.querySelectorAll("[data-live]")].map((region) => Number(region.dataset.live));
    await new Promise((resume) => setTimeout(resume, 1000 * Math.min(...periods(), SECONDS_BETWEEN_COUNTS)));
    if (failedFilters) htmx.trigger(failedFilters, "submit");
    if (document.hidden || dialog.open || isFiltering || failedFilters) continue;
    const isWholePage = periods().length > 0;
    await refresh(isWholePage).catch(() => isWholePage && showStale(true));
  }
})();
