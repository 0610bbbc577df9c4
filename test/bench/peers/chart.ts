// Draws bar charts as SVG, two to a row. The image has no background, and its colours work on both white and black.
import { figure } from "./report.ts";
import type { Bars } from "./section.ts";

const [TEXT, OURS, THEIRS] = ["#757d88", "#2f81f7", "#8b949e"];
const PANEL = { width: 430, height: 124 };
const [LABEL_WIDTH, BAR_WIDTH_MAX, LINE_HEIGHT] = [112, 220, 26];

function panel({ title, figures }: Bars, index: number): string[] {
  const most = Math.max(...Object.values(figures));
  const bars = Object.entries(figures).flatMap(([name, value], at) => {
    const [y, width] = [30 + at * LINE_HEIGHT, Math.round((BAR_WIDTH_MAX * value) / most)];
    const fill = name === "sketchd" ? OURS : THEIRS;
    return [
      `<text y="${y + 14}">${name}</text>`,
      `<rect x="${LABEL_WIDTH}" y="${y}" width="${width}" height="18" fill="${fill}"/>`,
      `<text x="${LABEL_WIDTH + width + 6}" y="${y + 14}">${figure(value)}</text>`,
    ];
  });
  const [x, y] = [(index % 2) * PANEL.width, (index >> 1) * PANEL.height];
  return [
    `<g transform="translate(${x} ${y})">`,
    `<text y="18" font-weight="bold">${title}</text>`,
    ...bars,
    "</g>",
  ];
}

export function chart(panels: readonly Bars[]): string {
  const [width, height] = [2 * PANEL.width, Math.ceil(panels.length / 2) * PANEL.height];
  const size = `width="${width}" height="${height}" viewBox="0 0 ${width} ${height}"`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="Helvetica, Arial, sans-serif" font-size="13" fill="${TEXT}">`,
    "<title>sketchd beside its peers</title>",
    ...panels.flatMap(panel),
    "</svg>\n",
  ].join("\n");
}
