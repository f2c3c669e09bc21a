// A request that fails says so where the person is looking, and leaves what they typed alone.
"use strict";

const NO_ANSWER = "Runcap did not answer. Check your connection and try again: nothing will be done twice.";
const BY_STATUS = {
  403: "This browser is no longer signed in as you were, so nothing was done. Reload the page.",
  404: "This no longer exists, or is no longer yours to see.",
  413: "This is too much to send.",
  429: "There have been too many attempts. Wait a few minutes, then try again.",
  503: "Runcap is busy or cannot reach its database. Try again in a moment.",
};

function failureNotice(text, offerSignIn) {
  const notice = document.getElementById("failure-template").content.firstElementChild.cloneNode(true);
  notice.querySelector("span").textContent = text;
  if (!offerSignIn) notice.querySelector("p").remove();
  return notice;
}

function showStale(isStale) {
  document.body.classList.toggle("is-stale", isStale);
  document.getElementById("offline")?.toggleAttribute("hidden", !isStale);
}

function showFailure({ elt, target, requestConfig }, text, status) {
  const form = elt.closest("form");
  if (requestConfig.verb !== "get" && form) {
    form.querySelector(".failure")?.remove();
    const notice = failureNotice(text, status === 401);
    const actions = [...form.querySelectorAll(".form-actions")].pop();
    if (actions) actions.prepend(notice);
    else form.append(notice);
    if (elt === form) (actions ?? notice).scrollIntoView({ block: "nearest" });
  } else if (target.id === "dialog-content") {
    target.replaceChildren(document.getElementById("unopened-template").content.cloneNode(true), failureNotice(text));
    if (!dialog.open) dialog.showModal();
  } else {
    showStale(true);
  }
}

// Signing in again, as in another tab, replaces the token that each form must carry.
async function sendAgainWithNewToken(form, submitter) {
  const personOn = (page) => page.querySelector("meta[name=runcap-person]").content;
  const page = new DOMParser().parseFromString(await (await fetch(form.action)).text(), "text/html");
  if (personOn(page) !== personOn(document)) throw new Error("Someone else has signed in.");
  form.elements.csrfmiddlewaretoken.value = page.querySelector("[name=csrfmiddlewaretoken]").value;
  form.dataset.hasNewToken = "";
  form.requestSubmit(submitter);
}

// Any other answer is an error page, perhaps a proxy's, which must not replace the form.
function isPageToShow(xhr, target) {
  if (target.id !== "standalone") return xhr.getResponseHeader("Runcap-Page");
  return [200, 400, 404].includes(xhr.status) && xhr.responseText.includes('<main id="standalone"');
}

for (const type of ["htmx:sendError", "htmx:timeout"]) {
  document.addEventListener(type, ({ detail }) => showFailure(detail, NO_ANSWER));
}
document.addEventListener("htmx:beforeSwap", (event) => {
  const { detail } = event;
  const { xhr, requestConfig } = detail;
  const { elt } = requestConfig;
  const isForDialog = detail.target.id === "dialog-content";
  if (isPageToShow(xhr, detail.target)) {
    showStale(false);
    if (elt.matches("form")) elt.querySelector(".failure")?.remove();
    if (xhr.status < 400) return;
    // A form comes back with its mistakes. Any other refusal is explained by the page as a whole.
    if (isForDialog || requestConfig.verb !== "get") Object.assign(detail, { shouldSwap: true, isError: false });
    else if (elt.matches("form.filters")) location.reload();
    return;
  }
  detail.shouldSwap = false;
  if (xhr.status === 204) return;
  const said = xhr.getResponseHeader("Content-Type")?.startsWith("text/plain") && xhr.status < 500 && xhr.responseText;
  const fail = () =>
    showFailure({ ...detail, elt }, said || BY_STATUS[xhr.status] || `Runcap answered with an error (${xhr.status}).`, xhr.status);
  if (xhr.status === 403 && !said && elt.matches("form[method=post]:not([data-has-new-token])")) {
    sendAgainWithNewToken(elt, requestConfig.triggeringEvent?.submitter).catch(fail);
  } else {
    delete elt.dataset.hasNewToken;
    fail();
  }
});
