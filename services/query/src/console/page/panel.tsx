// The frame around every answer, and the loading, empty and error states that all panels share.
import type { SketchdError } from "@sketchd/client";
import type { ComponentChildren, VNode } from "preact";
import type { Live } from "./data/live.ts";

export type Tone = "good" | "warn" | "bad";

const HEADLINES: Record<string, string> = {
  catching_up: "Still catching up",
  unavailable: "Part of the data is out of reach",
  unreachable: "sketchd can't be reached",
  bad_request: "This question can't be answered",
  forbidden: "Access was refused",
};
/** Waiting does not cure these. */
const LASTING = ["bad_request", "forbidden"];

export function Notice(props: { tone: Tone; title: string; children?: ComponentChildren }): VNode {
  return (
    <p class={`notice ${props.tone}`} role={props.tone === "bad" ? "alert" : "status"}>
      <strong>{props.title}</strong> <span>{props.children}</span>
    </p>
  );
}

function Failure({ problem: { code, message } }: { problem: SketchdError }): VNode {
  return (
    <Notice tone={code === "catching_up" ? "warn" : "bad"} title={HEADLINES[code] ?? "No answer"}>
      {message}
      {!LASTING.includes(code) && ". Trying again…"}
    </Notice>
  );
}

export function Empty({ title, children }: { title: string; children?: ComponentChildren }): VNode {
  return (
    <p class="empty">
      <strong>{title}</strong> <span>{children}</span>
    </p>
  );
}

interface AnswerProps<Value> {
  live: Live<Value>;
  children: (value: Value) => ComponentChildren;
}

export function Answer<Value>({ live: { value, problem, outdated }, children }: AnswerProps<Value>): VNode {
  if (problem) return <Failure problem={problem} />;
  if (value === undefined) return <p class="empty loading">Loading…</p>;
  return (
    <div class="answer" aria-busy={outdated}>
      {outdated && <span class="badge warn overdue">Out of date, updating…</span>}
      {children(value)}
    </div>
  );
}

interface PanelProps {
  title: string;
  kind: string;
  /** The controls beside the title. */
  tools?: ComponentChildren;
  children: ComponentChildren;
}

export function Panel({ title, kind, tools, children }: PanelProps): VNode {
  return (
    <section class={`panel ${kind}`} aria-label={title} tabIndex={-1}>
      <div class="heading">
        <h2>{title}</h2>
        {tools}
      </div>
      {children}
    </section>
  );
}
