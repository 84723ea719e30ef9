// Colours.

const PALETTE = ["#1f6fb2", "#d9730d", "#1a936f", "#b0458f", "#6b5bd2", "#8a6a3b", "#2aa7c9", "#7a8591"];
const [BLUE, ORANGE, GREEN, PURPLE] = PALETTE;
const [INK, GREY, RULE, RED] = ["#1c2733", "#8894a1", "#e8ecf0", "#b3261e"];
const faded = (colour, opacity) => colour + Math.round(255 * opacity).toString(16).padStart(2, "0");

// Beyond the palette, each hue lies a golden angle from the last.
function colourOf(index) {
  if (index < PALETTE.length) return PALETTE[index];
  const light = index % 2 ? 0.36 : 0.56, turn = ((index * 137.5) % 360) * (Math.PI / 180);
  const channel = (third) => Math.round(255 * (light + 0.3 * Math.cos(turn - (2 * Math.PI * third) / 3)));
  return `#${[0, 1, 2].map((third) => channel(third).toString(16).padStart(2, "0")).join("")}`;
}
