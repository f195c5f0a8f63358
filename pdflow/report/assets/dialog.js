// The viewer's frame. The address says what it shows, so leaving it clears the address.

const [viewer, heading, decisionPane] = ["viewer", "viewer-title", "decision"].map((id) => document.getElementById(id));

function partsOf(hash) {
  try {
    return hash.slice(1).split("/").map(decodeURIComponent);
  } catch {
    return []; // a mangled address shows the page
  }
}

function leave() {
  if (location.hash) history.pushState(null, "", location.href.split("#")[0]);
  viewer.close();
}

document.getElementById("close").onclick = viewer.oncancel = leave;
// A selection that is dragged past the edge also ends in a click on the backdrop.
viewer.onpointerdown = (down) => {
  viewer.onpointerup = (up) => {
    viewer.onclick = down.target === viewer && up.target === viewer ? leave : null;
  };
};
