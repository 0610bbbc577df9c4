import { setImmediate } from "node:timers/promises";
import { aborted } from "@sketchd/async";
import { until } from "../support/index.ts";
import { describeEach, PARTITIONS, withLeases } from "./implementations.ts";

describeEach("Ownership", (subject) => {
  test("gives a process that is alone every partition, until it stops", async () => {
    const leases = await withLeases(subject.ports.ownership, async (leases) => {
      expect(leases.map(({ partition }) => partition)).toEqual([0, 1, 2]);
      for (const lease of leases) {
        await lease.confirm();
        expect([lease.held(), lease.signal.aborted]).toEqual([true, false]);
      }
      return leases;
    });
    for (const lease of leases) {
      expect([lease.held(), lease.signal.aborted]).toEqual([false, true]);
      await expect(lease.confirm()).rejects.toMatchObject({ code: "unavailable" });
    }
  });

  test("lets work finish under its lease before it resolves", async () => {
    const stop = new AbortController();
    let started = 0;
    const heldAtEnd = [];
    const running = subject.ports.ownership.run(async (lease) => {
      started++;
      await aborted(lease.signal);
      await lease.confirm();
      await setImmediate();
      heldAtEnd.push(lease.held());
    }, stop.signal);
    await until(() => started === PARTITIONS, "every partition's work to start");
    stop.abort();
    await running;
    expect(heldAtEnd).toEqual([true, true, true]);
  });

  test("ends the other work when one rejects, then rejects with that error", async () => {
    const failure = new Error("broken");
    let started = 0;
    const finished = [];
    const running = subject.ports.ownership.run(async ({ partition, signal }) => {
      started++;
      await until(() => started === PARTITIONS, "every partition's work to start");
      if (partition === 1) throw failure;
      await aborted(signal);
      await setImmediate();
      finished.push(partition);
    }, new AbortController().signal);
    await expect(running).rejects.toBe(failure);
    expect(finished.toSorted()).toEqual([0, 2]);
  });

  test("starts no work if it is stopped already", async () => {
    const gained = [];
    await subject.ports.ownership.run(
      async ({ partition }) => void gained.push(partition),
      AbortSignal.abort(),
    );
    expect(gained).toEqual([]);
  });
});
