export { murmur64 } from "./murmur";
