import { logsModule } from "./wasm";

/** It is in the second module, which is fetched the first time. */
export async function envoyConfiguration(policy: string): Promise<string> {
  const { default: init, envoy_configuration } = await import("../../pkg/weir_web_logs");
  await init({ module_or_path: logsModule });
  return envoy_configuration(policy);
}
