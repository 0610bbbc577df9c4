// The frame around every answer, and the loading, empty and error states that all panels share.
import type { ComponentChildren, VNode } from "preact";
import type { Problem } from "./data/api.ts";
import type { Live } from "./data/live.ts";

export type Tone = "good" | "warn" | "bad";

const HEADLINES: Record<string, string> = {
  catching_up: "Still catching up",
  unavailable: "Part of the data is out of reach",
  unreachable: "sketchd can't be reached",
  bad_request: "This question can't be answered",
};

export function Notice(props: { tone: Tone; title: string; children?: ComponentChildren }): VNode {
  return (
    <p class={`notice ${props.tone}`} role={props.tone === "bad" ? "alert" : "status"}>
      <strong>{props.title}</strong> <span>{props.children}</span>
    </p>
  );
}

function Failure({ problem: { code, message } }: { problem: Problem }): VNode {
  return (
    <Notice tone={code === "catching_up" ? "warn" : "bad"} title={HEADLINES[code] ?? "No answer"}>
      {message}
      {code !== "bad_request" && ". Trying again…"}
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

export function Panel(props: { title: string; kind: string; children: ComponentChildren }): VNode {
  return (
    <section class={`panel ${props.kind}`} aria-label={props.title}>
      <h2>{props.title}</h2>
      {props.children}
    </section>
  );
}

/** Null and the empty string are set apart by their style, which no value can imitate. */
export function GroupValue({ value }: { value: string | null }): VNode {
  return value ? <bdi>{value}</bdi> : <i>{value === null ? "missing" : "empty"}</i>;
}
