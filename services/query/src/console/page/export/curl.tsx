import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { type CountQuestion, serverUrl, type Sketch } from "../data/api.ts";
import { currentToken } from "../data/token.ts";
import { filterParameter } from "../data/view.ts";

const CONFIRMATION_MS = 2000;

interface Props {
  sketch: Sketch;
  path: Sketch["questions"][number];
  question: CountQuestion & { readonly key?: string };
}

/** Users' text is percent-encoded, so the command is one line of ASCII. It names the token's variable, never the token. */
function commandOf({ sketch, path, question: { where, ...others } }: Props): string {
  const query = new URLSearchParams([
    ...Object.entries(others).flatMap(([name, values]) =>
      [values ?? []].flat().map((value) => [name, String(value)]),
    ),
    ...Object.entries(where).flatMap(([field, values]) =>
      values.map((value) => filterParameter({ field, value })),
    ),
    ["partial", "true"],
  ]);
  const readable = query.toString().replace(/%(2F|3A)/g, decodeURIComponent);
  const url = `${serverUrl()}v1/sketches/${encodeURIComponent(sketch.name)}/${path}?${readable}`;
  const header = currentToken() ? ' -H "Authorization: Bearer $SKETCHD_TOKEN"' : "";
  return `curl${header} '${url.replaceAll("'", "%27")}'`;
}

/** A page on plain HTTP has no `navigator.clipboard`, but may still copy while it handles a click. */
async function copy(text: string): Promise<boolean> {
  if (isSecureContext)
    return navigator.clipboard.writeText(text).then(
      () => true,
      () => false,
    );
  function fill(event: ClipboardEvent): void {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  }
  document.addEventListener("copy", fill);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  return copied;
}

/** If the browser refuses to copy, it shows the command, selected. */
export function CopyCurl(props: Props): VNode {
  const [outcome, setOutcome] = useState<"copied" | "refused">();
  const field = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
    field.current?.focus();
    field.current?.select();
  }, [outcome]);
  useEffect(() => {
    const timer = outcome === "copied" ? setTimeout(() => setOutcome(undefined), CONFIRMATION_MS) : undefined;
    return () => clearTimeout(timer);
  }, [outcome]);
  return (
    <>
      <button
        class={`tool ${outcome === "copied" ? "good" : ""}`}
        aria-label="Copy as curl"
        title="Copy as curl"
        onClick={() =>
          void copy(commandOf(props)).then((copied) => setOutcome(copied ? "copied" : "refused"))
        }
      >
        <svg viewBox="0 0 16 16" aria-hidden="true">
          <path d={outcome === "copied" ? "m3 8.5 3.5 3.5L13 4.5" : "M6 6h7.5v7.5H6zM10 3.5v-1H2.5V10h1"} />
        </svg>
        curl
      </button>
      <span class="spoken" role="status">
        {outcome === "copied" && "Copied"}
      </span>
      {outcome === "refused" && (
        <label class="field command">
          The browser would not copy this, so copy it from here
          <input ref={field} readOnly value={commandOf(props)} />
        </label>
      )}
    </>
  );
}
