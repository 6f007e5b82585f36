"use strict";

// A key presses or focuses the element that names it. Every page also works without this file.
let leaving = false;
addEventListener("pageshow", () => { leaving = false; });

addEventListener("keydown", (event) => {
  const typing = event.target.matches("input, textarea, select");
  if (typing || leaving || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const target = [...document.querySelectorAll("[data-key]")].find((one) => one.dataset.key === event.key.toLowerCase());
  if (!target) return;
  event.preventDefault();
  if (target.matches("input")) {
    target.focus();
  } else {
    // A quick second key is meant for the next message, and must not judge this one again.
    leaving = true;
    target.click();
  }
});

addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});
