import { GenericContainer, Wait } from "testcontainers";
import { nodeSettings } from "./settings.ts";

/** One broker in Apache's own image, published on loopback. testcontainers removes it when this process ends. */
export async function startKafkaInDocker(port: number): Promise<{ stop(): Promise<unknown> }> {
  const ports = { client: 9092, advertised: port, internal: 9093, controller: 9094 };
  const environment = Object.entries(nodeSettings(1, [ports], "0.0.0.0")).map(([name, value]) => [
    `KAFKA_${name.toUpperCase().replaceAll(".", "_")}`,
    `${value}`,
  ]);
  const container = new GenericContainer("apache/kafka:4.2.0")
    .withEnvironment(Object.fromEntries(environment))
    .withExposedPorts(ports.client)
    .withWaitStrategy(Wait.forLogMessage("Kafka Server started"));
  container["hostConfig"].PortBindings = { "9092/tcp": [{ HostIp: "127.0.0.1", HostPort: `${port}` }] };
  return container.start();
}
