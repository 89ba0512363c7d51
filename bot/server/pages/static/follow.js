// Follows a job that has not ended. The page is patched in place, so focus, scrolling and opened steps stay.
"use strict";

const POLL_MILLISECONDS = 1000;

// Makes a node of the shown page equal to its fresh version. Only `open` is left as the reader set it.
function patch(shown, fresh) {
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  patchChildren(shown, fresh);
}

// Children pair up by id, and those without one in their order.
function patchChildren(shown, fresh) {
  const keyOf = (node) => `${node.nodeName}#${node.id ?? ""}`;
  const unpaired = [...shown.childNodes];
  let previous = null;
  for (const child of [...fresh.childNodes]) {
    const index = unpaired.findIndex((node) => keyOf(node) === keyOf(child));
    // Any text looks like any other, so pairing it with a later one would remove the elements in between.
    const isNew = index < 0 || (child.nodeType === Node.TEXT_NODE && index > 0);
    if (isNew) {
      shown.insertBefore(child, previous ? previous.nextSibling : shown.firstChild);
      previous = child;
    } else {
      const passed = unpaired.splice(0, index + 1);
      previous = passed.pop();
      passed.forEach((node) => node.remove());
      patch(previous, child);
    }
  }
  unpaired.forEach((node) => node.remove());
}

async function refresh(main) {
  const url = new URL(location.pathname + location.search, location.origin); // without any password in the address
  url.searchParams.set("seen", main.dataset.progress);
  const response = await fetch(url);
  if (!response.ok) throw new Error(`The server answered ${response.status}`);
  if (response.status === 204) return; // Nothing has changed.
  const freshPage = new DOMParser().parseFromString(await response.text(), "text/html");
  patch(main, freshPage.querySelector("main"));
}

function report(words) {
  const connection = document.getElementById("connection");
  if (connection && connection.textContent !== words) connection.textContent = words;
}

async function follow(main) {
  while (main.dataset.progress) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    if (document.hidden) continue;
    await refresh(main).then(
      () => report("The page follows it live."),
      () => report("The server does not answer; the page keeps trying."),
    );
  }
}

follow(document.querySelector("main"));
