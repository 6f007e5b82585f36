"use strict";

// Every page also works without this file.

// Once a page is being left, a further click or key is a slip, or is meant for the next page.
let leaving = false;
const stay = () => { leaving = false; };
addEventListener("pageshow", stay);
window.navigation?.addEventListener("navigateerror", stay);

// A key presses or focuses the element that names it.
addEventListener("keydown", (event) => {
  const typing = event.target.matches("input, textarea, select");
  if (typing || leaving || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const target = [...document.querySelectorAll("[data-key]")].find((button) => button.dataset.key === event.key.toLowerCase());
  if (!target) return;
  event.preventDefault();
  if (target.matches("input")) {
    target.focus();
  } else {
    target.click();
    leaving = true;
  }
});

// A system can be set to a slower double click than the style sheet allows for.
addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form[method=post] button")) event.preventDefault();
});

addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  const question = event.submitter?.dataset.confirm;
  if (leaving || (question && !confirm(question))) event.preventDefault();
  else leaving = true;
});

// Refused here, a file that is too large is not sent, and the form keeps what was typed.
addEventListener("change", ({ target }) => {
  const { mostBytes, tooLarge } = target.dataset;
  if (mostBytes) target.setCustomValidity(target.files[0]?.size > Number(mostBytes) ? tooLarge : "");
});

// A page that shows work under way follows it, but not while somebody is using its controls.
if (document.querySelector(".under-way")) {
  setInterval(() => {
    const isInUse = document.activeElement !== document.body || document.querySelector("input:checked");
    if (!leaving && !isInUse) location.reload();
  }, 3000);
}
