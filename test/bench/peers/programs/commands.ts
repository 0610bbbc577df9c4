import { createInterface } from "node:readline";

export const BROKER = process.argv.at(-1);

interface Job {
  run(): Promise<void>;
  close(): Promise<void> | void;
}

/** Answers the commands that ../programs.ts describes. */
export async function serveCommands(
  prepare: (id: string, topic: string, events: number) => Promise<Job>,
): Promise<never> {
  let job: Job;
  for await (const line of createInterface(process.stdin).on("close", () => process.exit())) {
    const [command, id, topic, events] = line.split(" ");
    if (command === "prepare") job = await prepare(id, topic, Number(events));
    else await job[command]();
    console.log("ok");
  }
  process.exit();
}
