import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { type Browser, chromium, type Page } from "playwright-core";

const TIMEOUT_MS = 20_000;
/** Another name for 127.0.0.1. A page from it is on plain HTTP, and so not a secure context. */
export const PLAIN_HOST = "console.test";
const DESKTOP = { width: 1200, height: 900 };
export const PHONE = { width: 390, height: 844 };

/** Records what is drawn on the chart's canvas since it was last cleared. */
const RECORD_PAINT = `{
  const canvas = CanvasRenderingContext2D.prototype;
  const watch = (name, note) => {
    const real = canvas[name];
    canvas[name] = function (...args) {
      note(this, args);
      return real.apply(this, args);
    };
  };
  watch("clearRect", () => (globalThis.painted = { times: [], strokes: [], shades: 0 }));
  watch("fillText", ({ textAlign }, [text]) => textAlign === "center" && painted.times.push(text));
  watch("stroke", ({ strokeStyle, lineWidth }) => lineWidth === 2 && painted.strokes.push(strokeStyle));
  watch("rect", ({ fillStyle }) => (painted.shades += /^rgba\\((224|93),/.test(fillStyle)));
}`;

/** Launches the system's Chromium, since Playwright downloads none. */
export function launchChromium(): Promise<Browser> {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  return chromium.launch({
    executablePath,
    args: [`--host-resolver-rules=MAP ${PLAIN_HOST} 127.0.0.1`, "--no-proxy-server"],
  });
}

export interface Tab {
  page: Page;
  /** The URL of every request. */
  requests: string[];
  /** Dialogs, uncaught errors and violations of the content security policy. */
  faults: string[];
}

export async function openTab(browser: Browser, timezoneId = "UTC"): Promise<Tab> {
  const page = await browser.newPage({ timezoneId, viewport: DESKTOP });
  const tab: Tab = { page, requests: [], faults: [] };
  page.setDefaultTimeout(TIMEOUT_MS);
  page.on("request", (request) => tab.requests.push(request.url()));
  page.on("pageerror", (error) => tab.faults.push(error.message));
  page.on("dialog", (dialog) => (tab.faults.push(`dialog: ${dialog.message()}`), dialog.dismiss()));
  await page.exposeFunction("reportBreach", (directive) => tab.faults.push(`policy: ${directive}`));
  await page.addInitScript(
    `addEventListener("securitypolicyviolation", (event) => reportBreach(event.violatedDirective))`,
  );
  await page.addInitScript(RECORD_PAINT);
  return tab;
}

/** A headless tab is always visible, so this fakes the page's visibility. */
export async function setHidden(page: Page, hidden: boolean): Promise<void> {
  await page.evaluate(`
    Object.defineProperty(document, "hidden", { value: ${hidden}, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));`);
}

/** If SKETCHD_TEST_SCREENSHOTS names a folder, saves the page there at both widths and in both colour schemes. */
export async function capture(page: Page, name: string): Promise<void> {
  const folder = process.env.SKETCHD_TEST_SCREENSHOTS;
  if (!folder) return;
  const before = page.viewportSize()!;
  await page.locator(".loading").first().waitFor({ state: "detached" });
  for (const colorScheme of ["dark", "light"] as const) {
    for (const size of [DESKTOP, PHONE]) {
      await Promise.all([page.emulateMedia({ colorScheme }), page.setViewportSize(size)]);
      await page.screenshot({
        path: join(folder, `${name}-${size.width}-${colorScheme}.png`),
        fullPage: true,
      });
    }
  }
  await page.setViewportSize(before);
}
