// Each answer replaces the whole editor. What was typed or pressed while it was on its way must not be lost.
"use strict";

(() => {
  const editor = () => document.getElementById("editor");
  const fieldsOf = (form) => [...form.querySelectorAll("input:not([type=hidden]), select, textarea")];
  const pressed = [];
  let underWay = null;

  document.addEventListener("submit", (event) => {
    if (event.target !== editor() || !underWay) return;
    event.preventDefault();
    event.stopPropagation();
    const command = event.submitter?.value ?? "save";
    if (command === "test" || command !== (pressed.at(-1) ?? underWay.command)) pressed.push(command);
    // Not at once: a form cannot be sent again from within its own submit event.
    const { xhr } = underWay;
    if (underWay.command === "test") setTimeout(() => xhr.abort());
  }, true);

  document.addEventListener("htmx:beforeSend", ({ target: form, detail: { xhr, requestConfig } }) => {
    if (form !== editor()) return;
    const sent = new Map(fieldsOf(form).map((field) => [field, field.value]));
    underWay = { xhr, command: requestConfig.formData.get("do") ?? "save", focused: document.activeElement };
    // A save leaves the page, so nothing more can be typed into it.
    form.inert = /^(save|publish)/.test(underWay.command);
    xhr.addEventListener("loadend", () => {
      if (xhr.getResponseHeader("HX-Redirect")) return;
      const { focused } = underWay;
      underWay = null;
      if (form !== editor()) carryOver([...sent.keys()].filter((field) => field.value !== sent.get(field)), focused);
      else if (form.inert) {
        form.inert = false;
        focused.focus();
      }
      while (pressed.length && !underWay) {
        const command = pressed.shift();
        [...editor().querySelectorAll("button[name=do]")].find((button) => button.value === command)?.click();
      }
    });
  });
  document.addEventListener("input", ({ target }) => underWay && (underWay.focused = target));

  function carryOver(typed, focused) {
    for (const old of typed) {
      const field = editor().elements[old.name];
      if (!field) continue;
      field.value = old.value;
      field.dispatchEvent(new Event("input", { bubbles: true }));
      if (old !== focused) continue;
      field.focus();
      if (typeof old.selectionStart === "number") field.setSelectionRange(old.selectionStart, old.selectionEnd);
    }
  }
})();
