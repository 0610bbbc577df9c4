import { jest } from "@jest/globals";
import { SketchdError } from "@sketchd/core";
import { until } from "../support/index.ts";
import { hour, HOUR_MS, withOutput } from "./rig.ts";

const CROWDED = { by: ["page"], over: "2h", min: 2 };

/** Stops the clock at a time that the test sets. */
function setClock(time: number) {
  jest.spyOn(Date, "now").mockReturnValue(time);
}
beforeEach(() => setClock(hour(10) - 1));
afterEach(() => jest.restoreAllMocks());

test("a threshold sends a group again once a deletion has emptied it", () =>
  withOutput(CROWDED, async (rig) => {
    await Promise.all([
      rig.add("/a", "xy", Date.now()),
      rig.add("/b", "x", Date.now()),
      rig.add("/b", "yz", hour(0)),
    ]);
    rig.start();
    await rig.expectNext("/a: 2");
    await rig.add("/a", "z", Date.now());
    await rig.add("/b", "w", Date.now());
    await rig.expectNext("/b: 2");
    await rig.remove("/a");
    await rig.add("/a", "vwxy", Date.now());
    await rig.expectNext("/a: 4");
  }));

test("when the stretch moves, a group that falls below can cross again, and one that stays above is not sent", () =>
  withOutput(CROWDED, async (rig) => {
    await Promise.all([rig.add("/a", "xy", hour(7)), rig.add("/b", "xy", hour(8))]);
    rig.start();
    await rig.expectNext("/a: 2", "/b: 2");
    let isChecked = false;
    rig.afterSelect = async ({ from }) => void (isChecked ||= from === hour(8));
    setClock(hour(10));
    await until(() => isChecked, "a question about the new stretch");
    await rig.add("/a", "xyz", hour(10));
    await rig.expectNext("/a: 3");
  }));

test("a group that fell and rose again during an outage is sent again", () =>
  withOutput(CROWDED, async (rig) => {
    await rig.add("/a", "xy", hour(7));
    rig.start();
    await rig.expectNext("/a: 2");
    rig.afterSelect = () => Promise.reject(new SketchdError("unavailable", "the shard is down"));
    setClock(hour(10));
    await rig.logs("the shard is down");
    await rig.add("/a", "xyz", hour(10));
    setClock(hour(10) + HOUR_MS / 2);
    let failures = 0;
    // One more failure, since that question may have been answered before the events came.
    rig.afterSelect = async () => {
      if (failures++ === 0) throw new SketchdError("unavailable", "the shard is down");
    };
    await rig.expectNext("/a: 3");
  }));

test("after an outage, a threshold counts the present stretch and not the one that it began to ask about", () =>
  withOutput(CROWDED, async (rig) => {
    await rig.add("/slow", "x", hour(7));
    rig.afterSelect = () => Promise.reject(new SketchdError("unavailable", "the shard is down"));
    rig.start();
    await rig.logs("the shard is down");
    setClock(hour(14));
    await Promise.all([rig.add("/slow", "y", hour(14)), rig.add("/fast", "xy", hour(14))]);
    let failures = 0;
    rig.afterSelect = async () => {
      if (failures++ === 0) throw new SketchdError("unavailable", "the shard is down");
    };
    await rig.expectNext("/fast: 2");
    expect(JSON.parse(rig.topic.records[0].value).start).toBe(new Date(hour(12)).toJSON());
  }));
