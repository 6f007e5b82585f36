"use strict";

// The page also works without this file.
{
  const form = document.getElementById("selected");
  const boxes = [...document.querySelectorAll("input[name=id]")];

  if (form) {
    const wholePage = document.getElementById("whole-page");
    const all = form.elements.all;
    const tick = (checked) => boxes.forEach((box) => { box.checked = checked; });
    const update = ({ target }) => {
      if (target === wholePage || target === all) tick(target.checked);
      const ticked = boxes.filter((box) => box.checked).length;
      wholePage.checked = ticked === boxes.length;
      all.checked &&= wholePage.checked;
      const count = all.checked ? Number(all.dataset.count) : ticked;
      const many = `${count.toLocaleString("en")} message${count === 1 ? "" : "s"}`;
      for (const button of form.querySelectorAll("[data-question]")) {
        button.disabled = !count;
        button.dataset.confirm = button.dataset.question.replace("#", many);
      }
    };
    wholePage.parentElement.hidden = false;
    addEventListener("change", update);
    addEventListener("pageshow", update);
  }

  // After a release or a delete, the list is where it was.
  addEventListener("submit", ({ target, defaultPrevented }) => {
    if (target.method === "post" && !defaultPrevented) sessionStorage.setItem("scrolled", scrollY);
  });
  addEventListener("pageshow", () => {
    if (sessionStorage.scrolled) scrollTo(0, sessionStorage.scrolled);
    sessionStorage.removeItem("scrolled");
  });
}
