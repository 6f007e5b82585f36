"use strict";

// The page also works without this file.
{
  const wholePage = document.getElementById("whole-page");
  const boxes = [...document.querySelectorAll("input[name=id]")];
  const update = ({ target }) => {
    if (target === wholePage) boxes.forEach((box) => { box.checked = wholePage.checked; });
    const count = boxes.filter((box) => box.checked).length;
    wholePage.checked = count === boxes.length;
    for (const button of wholePage.form.querySelectorAll("[data-question]")) {
      button.disabled = !count;
      button.dataset.confirm = button.dataset.question.replace("#", `${count} message${count === 1 ? "" : "s"}`);
    }
  };
  if (wholePage) {
    wholePage.parentElement.hidden = false;
    addEventListener("change", update);
    addEventListener("pageshow", update);
  }
}
