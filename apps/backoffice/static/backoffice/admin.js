// Select2 replaces a <select> with elements that its <label> does not name.
function nameAutocompletes() {
  for (const select of document.querySelectorAll("select.admin-autocomplete")) {
    for (const part of select.nextElementSibling.querySelectorAll("[role=combobox], [role=textbox]")) {
      part.setAttribute("aria-label", select.labels[0].textContent.trim());
    }
  }
}

// The answer to the first of two clicks may be the only one that shows a secret.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method === "post" && event.timeStamp - form.sentAt < 3000) event.preventDefault();
  else form.sentAt = event.timeStamp;
});

// In jQuery's queue, behind Django's own call that makes them.
document.addEventListener("DOMContentLoaded", () => window.django?.jQuery?.(nameAutocompletes));
