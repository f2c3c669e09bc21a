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
  });

  // Going over to CEL starts from what the menus say now. The feedback under them may be a moment behind.
  document.addEventListener("change", async ({ target }) => {
    if (!target.name.endsWith("-subject")) return;
    const before = target.dataset.before ?? [...target.options].find((option) => option.defaultSelected)?.value;
    target.dataset.before = target.value;
    if (target.value !== "cel" || !before) return;
    const key = target.name.split("-")[0];
    const source = () => editor().elements[`${key}-source`];
    const written = (page) => page.querySelector(`#${key}-feedback code`)?.textContent ?? source().value;
    const guess = (source().value = written(document));
    const body = new FormData(editor());
    body.set("do", "check");
    body.set(target.name, before);
    const answer = await fetch(location.href, { method: "POST", body }).then((response) => response.text(), () => "");
    if (source()?.value !== guess) return;
    source().value = written(new DOMParser().parseFromString(answer, "text/html"));
    source().dispatchEvent(new Event("input", { bubbles: true }));
  });

  document.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !event.target.matches(".trial input")) return;
    event.preventDefault();
    document.getElementById("run-test").click();
  });

  document.addEventListener("submit", ({ submitter }) => {
    if (editor().contains(submitter) && !/^(test|save|publish)/.test(submitter.value)) unsaved = true;
  }, true);
  document.addEventListener("click", ({ target }) => {
    if (target.closest("[data-drops-edits]")) unsaved = false;
  });
  document.addEventListener("htmx:beforeOnLoad", ({ detail }) => {
    if (detail.xhr.getResponseHeader("HX-Redirect")?.startsWith("/w/")) unsaved = false; // saved or discarded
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
