// First, because the messages read this setting for their defaults as they load.
import "./plain-numbers.ts";

export { sketchd as pb } from "../generated/messages.js";
export { encodeLarge } from "./large.ts";
