// These DOM helpers set textContent and never innerHTML, so a world's text cannot inject markup.

export function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

export function button(className, text, onclick) {
  return Object.assign(element("button", className, text), { type: "button", onclick });
}

export function fromTemplate(id) {
  return document.getElementById(id).content.firstElementChild.cloneNode(true);
}

export function showSliderValues(form) {
  for (const slider of form.querySelectorAll("input[type=range]")) {
    slider.closest("label").querySelector(".value").textContent = slider.valueAsNumber.toFixed(2);
  }
}

export function showError(error) {
  const banner = document.getElementById("error");
  Object.assign(banner, { textContent: error.message, hidden: false });
  if (error.code === "unauthorized") {
    document.forms.access.hidden = false;
    document.forms.access.elements.key.select();
  }
}

// Wraps an event handler, so that its failure shows above the episodes.
export function withErrorBanner(handler) {
  return async (event) => {
    event?.preventDefault();
    document.getElementById("error").hidden = true;
    try {
      await handler(event);
    } catch (error) {
      showError(error);
    }
  };
}
