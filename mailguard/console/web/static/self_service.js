"use strict";

// The pages also work without this file.
{
  const wholePage = document.getElementById("whole-page");
  const boxes = [...document.querySelectorAll("input[type=checkbox][name=id]")];
  if (wholePage) {
    wholePage.parentElement.hidden = false;
    addEventListener("change", ({ target }) => {
      if (target === wholePage) boxes.forEach((box) => { box.checked = target.checked; });
      wholePage.checked = boxes.every((box) => box.checked);
    });
  }
}
