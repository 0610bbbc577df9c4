import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { Mark } from "../coverage.tsx";
import { type Live, useLive, useSettled } from "../data/live.ts";
import { questionOf } from "../data/ranges.ts";
import { isChosen, type PanelProps, toggled } from "../data/view.ts";
import { DownloadCsv } from "../export/csv.tsx";
import { CopyCurl } from "../export/curl.tsx";
import { formatInterval, formatNumber } from "../format.ts";
import { holdHeights, releaseHeights } from "../heights.ts";
import { Answer, Empty, Panel } from "../panel.tsx";
import { GroupValue } from "../text.tsx";
import { exactGroups, type GroupList, largestGroups, LISTED_MAX, matching } from "./group-search.ts";

const LIMITS = [7, 25, 100, LISTED_MAX] as const;
const TYPING_PAUSE_MS = 200;

type GroupsProps = PanelProps & { field: string };

function Rows({ list: { groups, exact }, field, view, change }: GroupsProps & { list: GroupList }): VNode {
  const largest = Math.max(...groups.map(({ count }) => count));
  return (
    <ol>
      {groups.map((group) => {
        const filter = { field, value: group.value };
        return (
          <li key={JSON.stringify(filter.value)}>
            <button
              aria-pressed={isChosen(view.filters, filter)}
              title={[filter.value, !exact && formatInterval(group)].filter(Boolean).join("\n")}
              style={{ "--share": `${(100 * group.count) / largest}%` }}
              onClick={() => {
                holdHeights();
                change({ filters: toggled(view.filters, filter) });
              }}
            >
              <GroupValue value={filter.value} /> <span>{formatNumber(group.count)}</span>
            </button>
          </li>
        );
      })}
    </ol>
  );
}

/** The largest groups of one field. Filters on that field are ignored, so that its other values stay selectable. */
export function Groups(props: GroupsProps): VNode {
  const { sketch, field, view } = props;
  const question = questionOf({
    ...props,
    view: { ...view, filters: view.filters.filter((each) => each.field !== field) },
  });
  const [limit, setLimit] = useState<number>(LIMITS[0]);
  const [typed, setTyped] = useState("");
  const text = useSettled(typed, TYPING_PAUSE_MS);
  const asked = text ? LISTED_MAX : limit;
  const largest = useLive([sketch.name, question, asked], () =>
    largestGroups(sketch, question, field, asked),
  );
  const exact = useLive([sketch.name, question, text], () => exactGroups(sketch, question, field, text));

  // The shorter list stays while a longer one loads, and with it the button that has the focus.
  const basis = JSON.stringify(question);
  const earlier = useRef<{ basis: string; live: Live<GroupList> }>(undefined);
  let live = largest;
  if (text) {
    const groups = largest.value && exact.value && matching(exact.value, largest.value.groups, text);
    const value = groups && { ...largest.value, groups };
    live = { value, problem: largest.problem ?? exact.problem, outdated: largest.outdated ?? exact.outdated };
  } else if (largest.value ?? largest.problem) earlier.current = { basis, live };
  else if (earlier.current?.basis === basis) live = earlier.current.live;

  function resize(next: number): void {
    releaseHeights();
    setLimit(next);
  }

  function footer({ hasMore }: GroupList): VNode | false {
    if (text) {
      const range = (question.from ?? question.to) ? " in this range" : "";
      const filters = Object.keys(question.where).length > 0 ? " that pass the other filters" : "";
      const searched = hasMore
        ? `Searched all groups${range}${filters} for this exact value, and the ${formatNumber(LISTED_MAX)} largest for values that contain it.`
        : `Searched all groups${range}${filters} for values that contain this text.`;
      return (
        <p class="aside" role="status">
          {searched}
        </p>
      );
    }
    const longer = hasMore ? LIMITS.find((each) => each > limit) : undefined;
    return (
      (hasMore || limit > LIMITS[0]) && (
        <p class="more">
          <button class="link" onClick={() => resize(longer ?? LIMITS[0])}>
            {longer ? "Show more" : "Show fewer"}
          </button>
          {longer && limit > LIMITS[0] && (
            <button
              class="link"
              onClick={({ currentTarget }) => {
                (currentTarget.previousElementSibling as HTMLElement).focus();
                resize(LIMITS[0]);
              }}
            >
              Show fewer
            </button>
          )}
          {hasMore && !longer && (
            <span class="aside">The CSV has every group, and the search finds any.</span>
          )}
        </p>
      )
    );
  }

  const tools = (
    <>
      <DownloadCsv sketch={sketch} question={{ ...question, by: [field] }} isReady />
      <CopyCurl sketch={sketch} path="count" question={{ ...question, by: [field], top: limit }} />
    </>
  );
  return (
    <Panel title={`Top by ${field}`} kind="groups" tools={tools}>
      <input
        type="search"
        aria-label={`Find a value of ${field}`}
        placeholder="Find a value"
        autocapitalize="off"
        spellcheck={false}
        value={typed}
        onInput={({ currentTarget }) => setTyped(currentTarget.value)}
      />
      <Answer live={live}>
        {(list) => (
          <>
            {list.groups.length > 0 ? (
              <Rows list={list} {...props} />
            ) : (
              <Empty title={text ? "No match" : "No groups"} />
            )}
            {footer(list)}
            {!list.complete && (
              <p class="aside">
                <Mark>incomplete</Mark> Groups may be larger, or missing.
              </p>
            )}
          </>
        )}
      </Answer>
    </Panel>
  );
}
