import type { ComponentChildren, VNode } from "preact";
import { useRef } from "preact/hooks";
import { askSketches, askStatus, type Sketch } from "./data/api.ts";
import { useLive } from "./data/live.ts";
import { forgetToken, useAccess } from "./data/token.ts";
import { useView } from "./data/view.ts";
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

function Console({ hasToken, signedIn }: { hasToken: boolean; signedIn: boolean }): VNode {
  const viewState = useView();
  const status = useLive("status", () => askStatus);
  const listed = useLive("sketches", () => askSketches);
  // Keep the last list of sketches through an outage, so that the controls stay. Each panel shows its own error.
  const sketches = useRef<readonly Sketch[] | undefined>(undefined);
  sketches.current = listed.value?.sketches ?? sketches.current;
  return (
    <>
      <Header>
        <span class="about">{status.value && `${status.value.version} · region ${status.value.region}`}</span>
        <HealthBadge live={status} zone={viewState.zone} />
        {hasToken && (
          <button class="badge" onClick={forgetToken}>
            Forget token
          </button>
        )}
      </Header>
      <main>
        {sketches.current ? (
          <Explorer sketches={sketches.current} takesFocus={signedIn} {...viewState} />
        ) : (
          <Answer live={listed}>{() => null}</Answer>
        )}
        <Health live={status} zone={viewState.zone} />
      </main>
    </>
  );
}

export function App(): VNode {
  const access = useAccess();
  const showedForm = useRef(false);
  if (access === "open" || access === "granted")
    return <Console hasToken={access === "granted"} signedIn={showedForm.current} />;
  showedForm.current = true;
  return (
    <>
      <Header />
      <main>
        <SignIn refused={access === "refused"} />
      </main>
    </>
  );
}
