import type { ComponentChildren, VNode } from "preact";
import { useRef } from "preact/hooks";
import { get, type Sketch, type SketchesAnswer, type StatusAnswer } from "./data/api.ts";
import { useLive } from "./data/live.ts";
import { forgetToken, useAccess } from "./data/token.ts";
import { Explorer } from "./explorer.tsx";
import { Health, HealthBadge } from "./health/health.tsx";
import { Answer } from "./panel.tsx";
import { SignIn } from "./sign-in.tsx";

function Header({ children }: { children?: ComponentChildren }): VNode {
  return (
    <header>
      <h1>
        <svg viewBox="0 0 16 16" aria-hidden="true">
          <path d="M3 13V9m5 4V3m5 10V6" />
        </svg>
        sketchd
      </h1>
      {children}
    </header>
  );
}

function Console({ hasToken }: { hasToken: boolean }): VNode {
  const status = useLive("status", () => (signal) => get<StatusAnswer>("status", [], signal));
  const listed = useLive("sketches", () => (signal) => get<SketchesAnswer>("sketches", [], signal));
  // Keep the last list of sketches through an outage, so that the controls stay. Each panel shows its own error.
  const sketches = useRef<readonly Sketch[] | undefined>(undefined);
  sketches.current = listed.value?.sketches ?? sketches.current;
  return (
    <>
      <Header>
        <span class="about">{status.value && `${status.value.version} · region ${status.value.region}`}</span>
        <HealthBadge live={status} />
        {hasToken && (
          <button class="badge" onClick={forgetToken}>
            Forget token
          </button>
        )}
      </Header>
      <main>
        {sketches.current ? (
          <Explorer sketches={sketches.current} />
        ) : (
          <Answer live={listed}>{() => null}</Answer>
        )}
        <Health live={status} />
      </main>
    </>
  );
}

export function App(): VNode {
  const access = useAccess();
  if (access === "open" || access === "granted") return <Console hasToken={access === "granted"} />;
  return (
    <>
      <Header />
      <main>
        <SignIn refused={access === "refused"} />
      </main>
    </>
  );
}
