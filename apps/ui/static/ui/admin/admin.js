// Select2 replaces a <select> with elements that its <label> does not name.
function nameAutocompletes() {
  for (const select of document.querySelectorAll("select.admin-autocomplete")) {
    for (const part of select.nextElementSibling.querySelectorAll("[role=combobox], [role=textbox]")) {
      part.setAttribute("aria-label", select.labels[0].textContent.trim());
    }
  }
}

// The admin's forms replace the page when they are sent, so a failure would lose what was typed. Each is sent only
// after its page has been read again, and only once: the answer to a first click may be the only one with a secret.
async function obstacleTo(form) {
  try {
    const response = await fetch(location.href, { redirect: "manual", signal: AbortSignal.timeout(15000) });
    if (response.type === "opaqueredirect") {
      return "You have been signed out, or this no longer exists. Check in another tab, then send this again.";
    }
    if (!response.ok) return `Runcap answered with an error (${response.status}). Nothing was sent.`;
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const personOn = (each) => each.querySelector("meta[name=runcap-person]")?.content;
    if (personOn(page) !== personOn(document)) return "This browser is no longer signed in as you were. Nothing was sent.";
    // Signing in again replaces the token. A form that has been sent keeps its own, by which a repeat is known.
    if (!form.wasSent) form.elements.csrfmiddlewaretoken.value = page.querySelector("[name=csrfmiddlewaretoken]").value;
    form.wasSent = true;
  } catch {
    return "Runcap did not answer. Nothing was sent. Check your connection and try again.";
  }
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (form.method !== "post" || form.id === "logout-form" || form.isChecked || event.defaultPrevented) return;
  event.preventDefault();
  if (event.timeStamp - form.sentAt < 15000) return;
  form.sentAt = event.timeStamp;
  document.querySelector(".failure")?.remove();
  const obstacle = await obstacleTo(form);
  if (obstacle) {
    form.sentAt = undefined;
    document.body.append(Object.assign(document.createElement("p"), { className: "failure", role: "alert", textContent: obstacle }));
    return;
  }
  form.isChecked = true;
  form.requestSubmit(submitter);
  form.isChecked = false;
});

// In jQuery's queue, behind Django's own call that makes them.
document.addEventListener("DOMContentLoaded", () => window.django?.jQuery?.(nameAutocompletes));
