import { clients as builtIn } from "../../pkg/weir_web";

/** The ways of retrying that every scenario can name. */
export const clients = builtIn();
