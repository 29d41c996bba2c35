import { type Quantity, quantities } from "../../pkg/weir_web";

/** The number that most sets how much a policy admits. */
export function mainQuantity(policy: string): Quantity | undefined {
  return quantities(policy).find(({ path }) => /^limits\..*\.(rate|limit|max)$/.test(path));
}
