// Comforts for the policy editor. It works without them.
"use strict";

(() => {
  let unsaved = false;
  const editor = () => document.getElementById("editor");

  document.addEventListener("input", ({ target }) => {
    if (!editor().contains(target)) return;
    unsaved ||= !target.closest(".trial");
    editor().querySelector(".trial-answer")?.classList.add("outdated");
    target.closest(".field")?.querySelector(".error")?.remove();
    target.removeAttribute("aria-invalid");

    const [key, field] = target.name.split("-");
    if (field === "name" && target.closest(".counter")) {
      const name = target.value.trim() || "Unnamed counter";
      for (const option of editor().querySelectorAll(`option[value^="${key}."]`)) {
        option.text = name + option.text.slice(option.text.lastIndexOf(","));
      }
      editor().querySelector(`[data-name-of="${key}"]`).textContent = name;
    }
    // Going over to CEL starts from what the menus had written.
    if (field === "subject" && target.value === "cel") {
      const source = editor().elements[`${key}-source`];
      source.value ||= document.querySelector(`#${key}-feedback code`)?.textContent ?? "";
    }
  });

  document.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !event.target.matches(".trial input")) return;
    event.preventDefault();
    document.getElementById("run-test").click();
  });

  document.addEventListener("submit", ({ submitter }) => {
    if (editor().contains(submitter) && !["test", "save", "publish"].includes(submitter.value)) unsaved = true;
  }, true);
  document.addEventListener("htmx:beforeOnLoad", ({ detail }) => {
    // A save leads on within the workspace. Anywhere else is the sign-in page, and nothing was saved.
    if (detail.target.id === "editor" && detail.xhr.getResponseHeader("HX-Redirect")?.startsWith("/w/")) unsaved = false;
  });
  // An answer without the editor (the policy was deleted, a permission was taken away) must not replace it.
  document.addEventListener("htmx:beforeSwap", ({ detail }) => {
    if (detail.target.id !== "editor" || detail.xhr.status < 400 || detail.serverResponse.includes('id="editor"')) return;
    detail.shouldSwap = false;
    const reason = new DOMParser().parseFromString(detail.serverResponse, "text/html").querySelector("main p:not(.muted)");
    const notice = document.getElementById("editor-refused");
    notice.querySelector("span").textContent = detail.xhr.status < 500 ? (reason?.textContent ?? "") : "";
    notice.hidden = false;
    notice.scrollIntoView({ block: "center" });
  });
  addEventListener("beforeunload", (event) => unsaved && event.preventDefault());

  document.addEventListener("htmx:afterSettle", ({ target, detail }) => {
    if (target.id !== "editor") return;
    if (detail.xhr.status >= 400) {
      target.querySelector("[role=alert]:not([hidden])")?.scrollIntoView({ block: "center" });
      const wrong = target.querySelector(".condition:has(.error)");
      const shown = [...(wrong?.querySelectorAll("select, input, textarea") ?? [])].filter((each) => each.offsetParent);
      [...target.querySelectorAll("[aria-invalid=true]"), shown.at(-1)].find((each) => each?.offsetParent)?.focus();
    }
    target.querySelector(".trial-answer")?.scrollIntoView({ block: "nearest" });
  });
})();
