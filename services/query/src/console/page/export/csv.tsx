import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { type CountQuestion, fetchCsv, type Sketch } from "../data/api.ts";
import { Notice } from "../panel.tsx";

/** Long enough for a browser to have started saving. */
const URL_LIFE_MS = 60_000;

function save(file: Blob, name: string): void {
  const link = Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(file),
    download: name,
  });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), URL_LIFE_MS);
}

/** The rows can't say that events are missing, so the name does. */
function fileName({ name }: Sketch, { by = [], step }: CountQuestion, complete: boolean): string {
  const parts = [name, ...by.map((field) => `by-${field}`), step && `per-${step}`, !complete && "incomplete"];
  return `${parts.filter(Boolean).join("-")}.csv`;
}

interface Props {
  sketch: Sketch;
  question: CountQuestion;
  isReady: boolean;
}

/** A link could not send the token, and would leave part of a file behind if the stream were cut. */
export function DownloadCsv({ sketch, question, isReady }: Props): VNode {
  const running = useRef<AbortController>(undefined);
  const [state, setState] = useState<{ isRunning?: boolean; failure?: string }>({});
  useEffect(() => () => running.current?.abort(), []);

  async function download(): Promise<void> {
    const { signal } = (running.current = new AbortController());
    setState({ isRunning: true });
    try {
      const { file, complete } = await fetchCsv(sketch, question, signal);
      save(file, fileName(sketch, question, complete));
      setState({});
    } catch (error) {
      setState(signal.aborted ? {} : { failure: (error as Error).message });
    }
  }
  return (
    <>
      <button
        class="tool"
        aria-label={state.isRunning ? "Cancel the download" : "Download CSV"}
        aria-disabled={!isReady && !state.isRunning}
        onClick={() => (state.isRunning ? running.current?.abort() : isReady && void download())}
      >
        <svg viewBox="0 0 16 16" aria-hidden="true">
          <path d="M8 2.5v8M4.5 7 8 10.5 11.5 7M3 13.5h10" />
        </svg>
        {state.isRunning ? "Cancel" : "CSV"}
      </button>
      {state.failure && (
        <Notice tone="bad" title="The download failed, so nothing was saved">
          {state.failure}
        </Notice>
      )}
    </>
  );
}
