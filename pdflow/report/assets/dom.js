"use strict";
// What both pages use to make elements. Replies are untrusted, so text only ever enters the page as text nodes.

function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

const fill = (pane, ...children) => pane.replaceChildren(...children.flat().filter(Boolean));
const note = (...children) => element("p", { class: "note" }, ...children);
const button = (id, text, onclick) => Object.assign(element("button", { id, type: "button" }, text), { onclick });
const address = (...parts) => "#" + parts.map(encodeURIComponent).join("/");
const number = (value) => value.toLocaleString("en", { maximumSignificantDigits: 12 });
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const digits = (value, count = 4) => (typeof value === "number" ? String(+value.toPrecision(count)) : null);
// Control and direction codes are spelled out, so that a reply cannot pass for another.
const visible = (text) => text.replace(/(?![\n\t\u200c\u200d])[\p{Cc}\p{Cf}\p{Cs}]/gu,
  (code) => `\\u{${code.codePointAt(0).toString(16)}}`);

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}
