import type { VNode } from "preact";
import { ask, type CountAnswer, type Parameter } from "../data/api.ts";
import { useLive } from "../data/live.ts";
import { rangeParameters } from "../data/ranges.ts";
import { filterParameters, isChosen, type PanelProps, toggled } from "../data/view.ts";
import { formatInterval, formatNumber } from "../format.ts";
import { Incomplete } from "../freshness.tsx";
import { Answer, Empty, GroupValue, Panel } from "../panel.tsx";

const TOP = 7;

/** The largest groups of one field. Filters on that field are ignored, so that its other values stay selectable. */
export function Groups({ sketch, field, view, change }: PanelProps & { field: string }): VNode {
  const parameters: Parameter[] = [
    ...rangeParameters(sketch, view),
    ...filterParameters(view.filters.filter((filter) => filter.field !== field)),
    ["by", field],
    ["top", String(TOP)],
  ];
  const live = useLive(
    [sketch.name, parameters],
    () => (signal) => ask<CountAnswer>(sketch, "count", parameters, signal),
  );

  function list({ rows = [], exact }: CountAnswer): VNode {
    const largest = rows[0]?.count;
    if (!largest) return <Empty title="No groups" />;
    return (
      <ol>
        {rows.map((row) => {
          const filter = { field, value: row.group?.[field] ?? null };
          return (
            <li key={JSON.stringify(filter.value)}>
              <button
                aria-pressed={isChosen(view.filters, filter)}
                title={[filter.value, !exact && formatInterval(row)].filter(Boolean).join("\n")}
                style={{ "--share": `${(100 * row.count) / largest}%` }}
                onClick={() => change({ filters: toggled(view.filters, filter) })}
              >
                <GroupValue value={filter.value} /> <span>{formatNumber(row.count)}</span>
              </button>
            </li>
          );
        })}
      </ol>
    );
  }

  return (
    <Panel title={`Top by ${field}`} kind="groups">
      <Answer live={live}>
        {(answer) => (
          <>
            {list(answer)}
            {!answer.complete && (
              <p class="aside">
                <Incomplete /> Groups may be larger, or missing.
              </p>
            )}
          </>
        )}
      </Answer>
    </Panel>
  );
}
