// A filter empties the other panels while they load, and may shorten them. That would move the list under the pointer.
import { useLayoutEffect } from "preact/hooks";

const panels = (): HTMLElement[] => Array.from(document.querySelectorAll<HTMLElement>(".count, .groups"));

/** Keeps every panel at least as tall as it is now. */
export function holdHeights(): void {
  const heights = panels().map((panel) => [panel, panel.getBoundingClientRect().height] as const);
  for (const [panel, height] of heights) panel.style.minHeight = `${height}px`;
}

export function releaseHeights(): void {
  for (const panel of panels()) panel.style.minHeight = "";
}

/** Releases the heights when `layout` or the window's width changes. */
export function useHeights(layout: readonly unknown[]): void {
  useLayoutEffect(() => {
    releaseHeights();
    let width = innerWidth;
    // A phone's height changes as its address bar slides.
    const onResize = (): void => {
      if (width !== innerWidth) releaseHeights();
      width = innerWidth;
    };
    addEventListener("resize", onResize);
    return () => removeEventListener("resize", onResize);
  }, layout);
}
