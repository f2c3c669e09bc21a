// Select2 replaces a <select> with elements that its <label> does not name.
window.addEventListener("load", () => {
  for (const select of document.querySelectorAll("select.admin-autocomplete")) {
    for (const part of select.nextElementSibling.querySelectorAll("[role=combobox], [role=textbox]")) {
      part.setAttribute("aria-label", select.labels[0].textContent.trim());
    }
  }
});
