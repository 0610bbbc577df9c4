import { isOwnTopic } from "@sketchd/kafka";
import { checkOutput } from "@sketchd/query/check-output";
import { type Config, loadConfig, SettingError } from "@sketchd/runtime";

/** Loads a configuration, and refuses an output that could never run, whether or not this process would run it. */
export function loadServerConfig(file: string): Promise<Config> {
  return loadConfig(file, checkOutputs);
}

export function checkOutputs({ kafka, sketches, outputs }: Config): void {
  for (const output of outputs) {
    const { name, topic } = output;
    if (kafka && topic !== undefined && (isOwnTopic(kafka.prefix, topic) || topic.startsWith("__")))
      throw new SettingError(["outputs", name, "topic"], "is the name of an internal topic; choose another");
    checkOutput(output, sketches);
  }
}
