import { execFileSync } from "node:child_process";
import { type Browser, chromium, type Page } from "playwright-core";

const TIMEOUT_MS = 20_000;

/** Launches the system's Chromium, since Playwright downloads none. */
export function launchChromium(): Promise<Browser> {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath });
}

export interface Tab {
  page: Page;
  /** The URL of every request. */
  requests: string[];
  /** Dialogs, uncaught errors and violations of the content security policy. */
  faults: string[];
}

export async function openTab(browser: Browser): Promise<Tab> {
  const page = await browser.newPage();
  const tab: Tab = { page, requests: [], faults: [] };
  page.setDefaultTimeout(TIMEOUT_MS);
  page.on("request", (request) => tab.requests.push(request.url()));
  page.on("pageerror", (error) => tab.faults.push(error.message));
  page.on("dialog", (dialog) => (tab.faults.push(`dialog: ${dialog.message()}`), dialog.dismiss()));
  await page.exposeFunction("reportBreach", (directive) => tab.faults.push(`policy: ${directive}`));
  await page.addInitScript(
    `addEventListener("securitypolicyviolation", (event) => reportBreach(event.violatedDirective))`,
  );
  return tab;
}

/** A headless tab is always visible, so this fakes the page's visibility. */
export async function setHidden(page: Page, hidden: boolean): Promise<void> {
  await page.evaluate(`
    Object.defineProperty(document, "hidden", { value: ${hidden}, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));`);
}
