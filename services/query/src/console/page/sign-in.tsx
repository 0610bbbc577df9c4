import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { submitToken } from "./data/token.ts";
import { Notice, Panel } from "./panel.tsx";

export function SignIn({ refused }: { refused: boolean }): VNode {
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => input.current?.focus(), []);

  function submit(event: Event): void {
    event.preventDefault();
    submitToken(input.current!.value.trim());
  }
  return (
    <Panel title="This server needs a token" kind="sign-in">
      <p class="aside">The read token is enough. It stays in this tab, and goes only to this server.</p>
      {refused && <Notice tone="bad" title="That token was refused" />}
      <form class="fields" onSubmit={submit}>
        <label class="field">
          Token
          {/* A header can carry only ASCII. With other text, fetch would fail as if the server were down. */}
          <input
            ref={input}
            type="password"
            autocomplete="off"
            required
            pattern=" *[!-~][ -~]*"
            title="Printable ASCII"
          />
        </label>
        <button class="primary">Continue</button>
      </form>
    </Panel>
  );
}
